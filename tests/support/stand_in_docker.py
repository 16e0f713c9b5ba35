"""A stand-in for `docker`, whose images are folders under $REGISTRY and $IMAGES.

As with the real one, a container is no child of the client. It is started by the test's own
daemon thread, and only its standard input and `rm` tie it to whoever asked for it.
"""

import json
import os
import shutil
import socket
import sys
from pathlib import Path


def image_in(variable, name):
    return Path(os.environ[variable], name.replace(":", "-"))


def ask_daemon(request, descriptors=()):
    with socket.socket(socket.AF_UNIX) as daemon:
        os.chdir(os.environ["IMAGES"])
        daemon.connect("daemon.sock")
        socket.send_fds(daemon, [json.dumps(request).encode()], descriptors)
        return int(daemon.recv(16))


def run(words):
    entry = words.index("--entrypoint")
    options, (program, image, *arguments) = words[:entry], words[entry + 1 :]
    passed = [options[index + 1] for index, word in enumerate(options) if word == "--env"]
    environment = dict(
        word.split("=", 1) if "=" in word else (word, os.environ[word]) for word in passed
    )
    folder = image_in("IMAGES", image)
    environment |= {"PYTHONPATH": str(folder), "PATH": f"{folder}/bin:{os.defpath}"}
    name = options[options.index("--name") + 1]
    return ask_daemon({"name": name, "command": [program, *arguments], "env": environment}, [0, 1])


def main(verb, *words):
    image = image_in("IMAGES", words[-1])
    if verb == "run":
        return run(list(words))
    if verb == "rm":
        return ask_daemon({"name": words[-1]})
    if verb == "pull" and (source := image_in("REGISTRY", words[-1])).is_dir():
        shutil.copytree(source, image, symlinks=True)
    elif verb == "rmi":
        shutil.rmtree(image)
    elif verb == "image" and image.is_dir():
        print(1000)
    else:
        return f"Error: no such image: {words[-1]}"
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
