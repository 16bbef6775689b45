"""Real servers on loopback. `.ci/system-test` installs their programs."""

import os
import shutil
import signal
import socket
import subprocess
import urllib.request
import uuid
from contextlib import contextmanager, suppress

import fsspec

from tests.runs import HUNG, wait_for

KEY, SECRET = "dummy-key-of-the-tests", "dummy-secret-of-the-tests"


def program(name):
    """A missing part fails its tests; it never skips them."""
    found = shutil.which(name)
    assert found, f"{name} is not on PATH; run these tests through .ci/system-test"
    return found


def call(name, *arguments, **options):
    done = subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, timeout=HUNG, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def free_ports(count):
    """Below the range from which outgoing connections take theirs, so that they stay free."""
    ports = []
    while len(ports) < count:
        port = 10_000 + uuid.uuid4().int % 20_000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports += [port] * (port not in ports)
    return ports


def fetch(url):
    """None until the server answers."""
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode() or " "
    return None


class Process:
    """In a process group of its own, as under a terminal, with its output in a file."""

    def __init__(self, command, log, env=None):
        self.log = log
        with log.open("a") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    def output(self):
        return self.log.read_text()

    def until(self, condition, what, pause=0.02):
        def met():
            ended = self.popen.poll() is not None
            found = condition()
            assert found or not ended, f"ended before {what}:\n{self.output()[-4000:]}"
            return found

        return wait_for(met, what, pause)

    def wait(self):
        return self.popen.wait(HUNG)

    def send(self, number):
        os.killpg(self.popen.pid, number)

    def kill(self):
        if self.popen.poll() is None:
            self.send(signal.SIGKILL)
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Minio:
    def __init__(self, folder):
        self.folder, self.address = folder, f"127.0.0.1:{free_ports(1)[0]}"
        self.env = {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_MAX_ATTEMPTS": "1",  # or botocore would hide a short outage from us
        }

    def start(self):
        self.process = Process(
            [program("minio"), "server", self.folder / "data", "--address", self.address],
            self.folder / "log",
            {
                "MINIO_ROOT_USER": KEY,
                "MINIO_ROOT_PASSWORD": SECRET,
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "HOME": str(self.folder),
            },
        )
        self.process.until(lambda: fetch(f"http://{self.address}/minio/health/cluster"), "MinIO was ready")

    def stop(self):
        self.process.kill()

    @property
    def files(self):
        return fsspec.filesystem("s3", use_listings_cache=False)

    def bucket(self, contents):
        self.files.mkdir(name := uuid.uuid4().hex)
        self.files.pipe(
            {f"{name}/{p.relative_to(contents)}": p.read_bytes() for p in contents.rglob("*.png")}
        )
        return f"s3://{name}"


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir()
    call("mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder)
    try:
        yield folder
    finally:
        call("umount", "--lazy", folder)


def certificates(folder):
    """A new authority's ca.crt, and the tls.crt and tls.key that it gives to 127.0.0.1."""
    folder.mkdir()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    authority = "-subj /CN=authority -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign"
    holder = (
        "-subj /CN=holder -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    for each in (authority, holder):
        call("openssl", *request.split(), *each.split(), cwd=folder)
    (folder / "ca.key").unlink()
    return folder
