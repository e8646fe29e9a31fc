"""PyTorch's process group, whose members find each other through a kvstore."""

import datetime
import ipaddress
import os
import socket

import torch.distributed as dist

from shoal._kvstore import KVStore


def _own_address() -> ipaddress.IPv4Address:
    """The one from which this host reaches the scheduler. Nothing is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((os.environ.get("DMLC_PS_ROOT_URI", "127.0.0.1"), 1))
        return ipaddress.IPv4Address(probe.getsockname()[0])


def init_process_group(store: KVStore, backend: str = "gloo") -> None:
    """Starts PyTorch's default process group, with the store's workers and ranks.

    DistributedDataParallel needs one for its first weights and its buffers. Worker 0 listens at a
    free port, so a restarted job and two jobs on one host need no settings.
    """
    address = _own_address()
    if address.is_loopback:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    # Given only a port, PyTorch would listen on every interface.
    listener = socket.create_server((str(address), 0)) if store.rank == 0 else None
    host, port = store.sum_over_workers(
        [int(address), listener.getsockname()[1]] if listener else [0, 0]
    )
    meeting = dist.TCPStore(
        str(ipaddress.IPv4Address(int(host))),
        int(port),
        store.num_workers,
        is_master=listener is not None,
        timeout=datetime.timedelta(seconds=float(os.environ.get("SHOAL_START_TIMEOUT", "60"))),
        master_listen_fd=listener.detach() if listener else None,
    )
    dist.init_process_group(backend, store=meeting, rank=store.rank, world_size=store.num_workers)
