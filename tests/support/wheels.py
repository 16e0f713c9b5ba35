"""A tiny wheel that calls itself vLLM, laid out as a package index."""

import zipfile


def publish_vllm(index, version, name="vllm"):
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        "vllm/__init__.py": "",
        "vllm/_version.py": f"__version__ = {version!r}\n",
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        'Requires-Dist: absent; extra == "audio"\n',
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    (index / name).mkdir(parents=True)
    with zipfile.ZipFile(index / name / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
