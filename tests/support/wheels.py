"""Tiny wheels that call themselves vLLM or torch, laid out as a package index."""

import zipfile


def publish(index, name, version, files=None, requires=(), tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    contents = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {r}\n" for r in requires),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{stem}.dist-info/RECORD": "",
    }
    path = index / name / f"{stem}-{tag}.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for inner, content in contents.items():
            wheel.writestr(inner, content)
    return path


def publish_vllm(index, version, name="vllm", files=None, requires=()):
    own = {"vllm/__init__.py": "", "vllm/_version.py": f"__version__ = {version!r}\n"}
    publish(index, name, version, own | (files or {}), ['absent; extra == "audio"', *requires])
