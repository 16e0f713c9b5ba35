"""Why a model or a test's data did not arrive, from the most precise reason to the least."""

from flaky_tracker.diagnosis.rule import Rule, Weight

_UNREACHABLE = "the download server cannot be reached"
_ANSWERED = "the download server answered {status}"
_STATUS = r"\b(?P<status>[45]\d\d)\b"
_IN_THE_HUB_CLIENT = r"huggingface_hub[/\\]"
# Where models and test data are kept. Any other host may be the engine under test.
_STORES = (
    "huggingface.co", "hf.co", "hf-mirror.com", "modelscope.cn", "s3.amazonaws.com", ".s3.us-",
    ".s3.eu-", ".s3.ap-", "githubusercontent.com", "upload.wikimedia.org",
    "storage.googleapis.com", "blob.core.windows.net",
)  # fmt: skip
# A refusal from the engine under test must never pass for a failed download.
_LOCAL = r"localhost|127\.0\.0\.1|0\.0\.0\.0|c10d|gloo"

# fmt: off
DOWNLOAD_RULES = (
    Rule("download", "the model is gated, or the token is refused",
         ("GatedRepoError", "Cannot access gated repo", "trying to access a gated repo",
          "is a gated repository")),
    Rule("download", "the model or its revision was not found",
         ("RepositoryNotFoundError", "Repository Not Found for url", "RevisionNotFoundError",
          "is not a valid model identifier", "is not a valid git identifier", "DisabledRepoError",
          "Invalid repository ID or local directory", "DatasetNotFoundError")),
    Rule("download", "the model lacks a file",
         ("does not appear to have a file named", "RemoteEntryNotFoundError",
          "Entry Not Found for url"),
         unless=r"Error: [./~]"),
    Rule("download", "the model is not cached, and offline mode is on",
         ("OfflineModeIsEnabled", "offline mode is enabled", "outgoing traffic has been disabled"),
         needs_error=True),
    Rule("download", "the download server limits the rate",
         ("Too Many Requests", "EgressLimitError", "toomanyrequests:"),
         r"(?i)hugging|hf\.co|HfHub|Egress|you have reached your", unless=_LOCAL),
    Rule("download", _ANSWERED, ("Client Error", "Server Error", "HfHubHTTPError"),
         r"^(?=.*(?:huggingface|hf\.co|HfHub)).*?" + _STATUS),
    Rule("download", _ANSWERED, ("Client Error", "Server Error"), _STATUS,
         stack=_IN_THE_HUB_CLIENT),
    # Elsewhere, a 404 is a wrong address in the test, and no passing trouble.
    Rule("download", _ANSWERED, _STORES,
         r"(?i)Error: (?:\w+ error ')?(?P<status>403|429|5\d\d)\b", needs_error=True),
    Rule("download", _UNREACHABLE,
         ("LocalEntryNotFoundError", "We couldn't connect to 'http", "Couldn't reach '",
          "There was a specific connection error")),
    Rule("download", _UNREACHABLE,
         ("failure in name resolution", "Name or service not known", "Could not resolve host"),
         unless=_LOCAL, needs_error=True, weight=Weight.VAGUE),
    Rule("download", _UNREACHABLE, _STORES,
         r"(?i)timed out|max retries|connection ?(?:error|reset|refused|aborted)|SSLError"
         r"|cannot connect to",
         needs_error=True),
    Rule("download", "a download broke off",
         ("HfHubHTTPError", "XetDownloadError", "IncompleteSnapshotError", "FileMetadataError",
          "RevisionResolutionError", "CAS service error", "CAS Client Error",
          "Consistency check failed: file should be", "Error while downloading from",
          "An error occurred while downloading using", "Failed to download `")),
    Rule("download", "a download broke off", ("Error", "Timeout"),
         r"^[\w.]*(?:Connect|Timeout|Protocol|Read|Chunked|SSL|Proxy|HTTP|URLError)",
         stack=_IN_THE_HUB_CLIENT + r"|in (?:urlretrieve|download_url_to_file)\b",
         whole_stack=True),
)
# fmt: on


def is_more_precise(rule: Rule, other: Rule) -> bool:
    """The Hub's client raises a bare HTTP error first, and then one that says what it means."""
    ranks = [DOWNLOAD_RULES.index(x) for x in (rule, other) if x in DOWNLOAD_RULES]
    return len(ranks) == 2 and ranks[0] < ranks[1]
