"""A stand-in for CUDA that shows missing synchronisation. It says nothing about a real GPU.

Its tensors are host tensors that claim to be on a GPU. As late as CUDA may, a stream runs its
kernels and asynchronous copies only when something waits for them.
"""

import collections
import contextlib
import threading

import torch

_COPY, _EMPTY, _NEW_EMPTY = torch.Tensor.copy_, torch.empty, torch.Tensor.new_empty
_FUTURE = torch.futures.Future.__init__
_DEVICE = torch.device("cuda", 0)


class Stream:
    def __init__(self, device=None):
        self._queued = collections.deque()
        self._launched = self._done = 0
        self._running = threading.RLock()

    def launch(self, kernel):
        self._queued.append(kernel)
        self._launched += 1

    def record_event(self):
        return self, self._launched

    def wait_event(self, event):
        self.launch(lambda: event[0].synchronize(event[1]))

    def synchronize(self, until=None):
        with self._running, torch.inference_mode():
            while self._done < (self._launched if until is None else until):
                self._queued.popleft()()
                self._done += 1


class Gpu:
    """Making one patches PyTorch for good, so do it in a fork."""

    def __init__(self):
        self._memory, self._pinned = [], []
        self._default, self._current = Stream(), threading.local()
        torch.Tensor.is_cuda = property(lambda x: self._lies_in(x, self._memory))
        torch.Tensor.device = property(lambda x: _DEVICE if x.is_cuda else torch.device("cpu"))
        torch.Tensor.copy_ = lambda *arguments, **options: self._copy(*arguments, **options)
        torch.Tensor.new_empty = lambda x, *shape: self._like(x, _NEW_EMPTY(x, *shape))
        torch.empty = self._empty
        torch.cuda.Stream, torch.cuda.stream = Stream, self.on_stream
        torch.cuda.device = lambda device: contextlib.nullcontext()
        torch.cuda.current_stream = self.current_stream
        torch.futures.Future.__init__ = lambda future, devices=(): _FUTURE(future)

    def adopt(self, tensor):
        self._memory.append(tensor.untyped_storage())
        return tensor

    def produce(self, tensor, value):
        """Queue a kernel that fills the tensor. Until it has run, the tensor holds -1."""
        tensor.detach().fill_(-1)
        self.current_stream().launch(lambda: tensor.fill_(value))
        return tensor

    def current_stream(self, device=None):
        return getattr(self._current, "stream", self._default)

    @contextlib.contextmanager
    def on_stream(self, stream):
        before, self._current.stream = self.current_stream(), stream
        try:
            yield
        finally:
            self._current.stream = before

    def _like(self, model, tensor):
        return self.adopt(tensor) if model.is_cuda else tensor

    def _empty(self, *shape, pin_memory=False, **options):
        tensor = _EMPTY(*shape, **options)
        if pin_memory:
            self._pinned.append(tensor.fill_(-2).untyped_storage())
        return tensor

    def _copy(self, target, source, non_blocking=False):
        if not (target.is_cuda or source.is_cuda):
            return _COPY(target, source)
        stream = self.current_stream()
        stream.launch(lambda: _COPY(target, source))
        if non_blocking:
            assert self._lies_in(source if target.is_cuda else target, self._pinned)
        else:
            stream.synchronize()
        return target

    @staticmethod
    def _lies_in(tensor, storages):
        return any(0 <= tensor.data_ptr() - each.data_ptr() < each.nbytes() for each in storages)
