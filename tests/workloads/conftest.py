import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from backends.base import torch_at_least


def release(package):
    return tuple(int(part) for part in pytest.importorskip(package).__version__.split(".")[:2])


def triton_process(**variables):
    """Calls a function in a process of its own, since Triton reads TRITON_INTERPRET when it is first imported."""
    from interpreting import GPU, prepare

    if release("triton") < (3, 4):
        pytest.skip("the kernels need Triton 3.4")
    if not GPU and release("triton") < (3, 7) and release("numpy") >= (2, 4):
        pytest.skip("this Triton's interpreter needs NumPy below 2.4")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "0" if GPU else "1")
            patch.setenv("OMP_NUM_THREADS", "1")
            for name, value in variables.items():
                patch.setenv(name, value)
            pool.submit(prepare).result()
        yield lambda function, *args, **options: pool.submit(function, *args, **options).result()


@pytest.fixture(scope="session")
def in_triton():
    yield from triton_process()


@pytest.fixture(scope="session")
def without_tf32(in_triton):
    """Like `in_triton`, but a GPU multiplies FP32 as exactly as the interpreter does."""
    if torch.cuda.is_available():
        yield from triton_process(TRITON_F32_DEFAULT="ieee", NVIDIA_TF32_OVERRIDE="0")
    else:
        yield in_triton


@pytest.fixture
def attention_in_fp32(monkeypatch):
    """Unfused attention as the estimates of memory expect it. In torch 2.4 it keeps 16 bits, and so needs less."""
    attend = torch.nn.functional.scaled_dot_product_attention

    def widened(*heads, **options):
        return attend(*(each.float() for each in heads), **options).to(heads[0].dtype)

    if not torch_at_least(2, 5):
        monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", widened)
