"""A replacement for `python -m` that has already imported the large libraries, which is most of a tiny stage's time.

The server writes a `python` script into its directory. That client asks it to fork, and waits for the exit status.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager
from pathlib import Path

_PRELOADED_MODULES = """
dvc.analytics dvc.cli.parser dvc.repo.experiments.run dvc.repo.index dvc.repo.reproduce dvc.parsing dvc.utils.hydra
dvc.api dvc.cachemgr dvc.data_cloud dvc.repo.checkout dvc.repo.experiments.queue.celery dvc.repo.status dvc_data.fs
dvc_task.app.filesystem celery.app.base dulwich.porcelain hydra pygit2 scmrepo.git.backend.pygit2 configobj
networkx scipy.fft scipy.optimize tensorboard.summary torch._dynamo pyarrow.dataset rich.console voxrepro.cli.commands
"""
_PRELOADED_PACKAGES = "corpora data datasets evaluation inference nn scoring tokenizer training workspace"
_CLIENT = """#!{python} -SE
import json, os, socket, sys
if sys.argv[1] != "-m":
    os.execv({python!r}, [{python!r}, *sys.argv[1:]])
with socket.socket(socket.AF_UNIX) as server:
    server.connect({address!r})
    socket.send_fds(server, [json.dumps([sys.argv[2:], os.getcwd(), dict(os.environ)]).encode()], [0, 1, 2])
    sys.exit(int(server.recv(9) or 1))
"""


@contextmanager
def start_fork_server(directory):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-P", __file__, directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        assert server.stdout.readline() == b"ready\n"
        yield directory
        server.kill()


def _import_libraries():
    """Import voxrepro and the libraries that its stages use, and build the validators that they would each build."""
    from transformers import HubertModel, Wav2Vec2Model, WhisperModel  # noqa: F401

    for name in _PRELOADED_MODULES.split():
        importlib.import_module(name)
    for name in _PRELOADED_PACKAGES.split():
        package = importlib.import_module(f"voxrepro.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    pending_classes = [importlib.import_module("voxrepro.config.base").Config]
    for config_class in pending_classes:
        config_class.model_rebuild(raise_errors=False)
        pending_classes += config_class.__subclasses__()
    gc.collect()
    gc.freeze()  # a collection in a child would copy every page of the heap


def _unload_voxrepro():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("voxrepro", "stages")]:
        del sys.modules[name]


def _serve_requests(directory):
    _import_libraries()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    address = str(directory / "s")
    listener = socket.create_server(address, family=socket.AF_UNIX)
    (directory / "python").write_text(_CLIENT.format(python=sys.executable, address=address))
    (directory / "python").chmod(0o755)
    print("ready", flush=True)
    while True:
        with listener.accept()[0] as client:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                client.sendall(b"%d" % _run_request(client))
                os._exit(0)


def _run_request(client):
    request, streams, *_ = socket.recv_fds(client, 2**20, 3)
    sys.argv, working_directory, environment = json.loads(request)
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
    threading.Thread(target=lambda: client.recv(1) or os._exit(1), daemon=True).start()  # exits if the client does
    os.chdir(working_directory)
    sys.path.insert(0, working_directory)
    if Path("voxrepro").is_dir():  # a clone has its own copy
        _unload_voxrepro()
    os.environ.update(environment)
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as error:
        if isinstance(error.code, str):
            print(error.code, file=sys.stderr)
        return int(bool(error.code))
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


if __name__ == "__main__":
    _serve_requests(Path(sys.argv[1]))
