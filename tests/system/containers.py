"""Running the image that .ci/build-image made: as its user, with nothing writable but a /tmp of its own."""

import json
import os
import shlex
from pathlib import Path

from tests.system.parts import Process, program


class ContainerImage:
    def __init__(self):
        assert "KSCM_IMAGE" in os.environ, "run these tests through .ci/system-test, which builds the image"
        folder = Path(os.environ["KSCM_IMAGE"])
        self.root = (folder / "root").resolve()
        self.config = json.loads((folder / "image.json").read_text())["OCIv1"]["config"]

    def start(self, command, log, env=None, user=None, volumes=None):
        """The mounts end with the process. `volumes` maps paths to our folders."""
        root, volumes = self.root, {"/dev": "/dev", "/sys": "/sys", **(volumes or {})}
        for path in volumes:
            Path(f"{root}{path}").mkdir(exist_ok=True)
        variables = [*self.config["Env"], *(f"{name}={value}" for name, value in (env or {}).items())]
        steps = [
            ["mount", "--bind", "-o", "ro", root, root],
            ["mount", "-t", "tmpfs", "-o", "size=512m", "tmpfs", root / "tmp"],
            ["mount", "-t", "proc", "proc", root / "proc"],
            *(["mount", "--bind", "-o", "ro", source, f"{root}{path}"] for path, source in volumes.items()),
            [
                *("exec", program("chroot"), f"--userspec={user or self.config['User']}", root),
                *("env", "-i", "-C", self.config["WorkingDir"], *variables, *command),
            ],
        ]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        return Process([program("unshare"), "--mount", "sh", "-c", script], log)
