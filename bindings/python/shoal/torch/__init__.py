"""Shoal's servers for PyTorch. Nothing else in the package imports PyTorch."""

from shoal.torch._embedding import Embedding
from shoal.torch._hook import register_comm_hook
from shoal.torch._process_group import init_process_group

__all__ = ["Embedding", "init_process_group", "register_comm_hook"]
