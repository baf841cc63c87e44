"""Each vendor's corner of torch, behaving as its documentation and source say, for a machine without the device."""

import sys
from types import ModuleType, SimpleNamespace

import torch

from backends import cpu

GIB = 2**30


class Vendor:
    """What a contract test needs to know of a backend's other side."""

    def __init__(self, out_of_memory, is_reduced=None):
        self.out_of_memory, self.is_reduced = out_of_memory, is_reduced
        self.calls = []

    def patch(self, patcher, module, **functions):
        for name, value in functions.items():

            def function(*arguments, name=name, value=value):
                self.calls.append((name, *arguments))
                if isinstance(value, Exception):
                    raise value
                return value

            patcher.setattr(module, name, function, raising=False)

    def mirror_cuda(self, patcher, module, properties):
        self.patch(patcher, module, is_available=True, device_count=2, get_device_properties=properties)
        self.patch(patcher, module, set_device=None, synchronize=None, empty_cache=None)
        self.patch(patcher, module, mem_get_info=(10 * GIB, 16 * GIB), max_memory_allocated=GIB)
        self.patch(patcher, module, reset_peak_memory_stats=None)


def cuda_is_reduced():
    return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32


def cuda(patcher, capability=(8, 6), built=("sm_75", "sm_80", "sm_90a", "compute_120"), hip=None, **more):
    vendor = Vendor([torch.cuda.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")])
    vendor.is_reduced = cuda_is_reduced
    major, minor = capability
    place = {"pci_domain_id": 0, "pci_bus_id": 59, "pci_device_id": 0, "uuid": "00000000-1111-2222-3333-444444444444"}
    properties = SimpleNamespace(name="Card", major=major, minor=minor, total_memory=16 * GIB, is_integrated=0)
    vars(properties).update(place | more)
    vendor.mirror_cuda(patcher, torch.cuda, properties)
    vendor.patch(patcher, torch.cuda, get_arch_list=list(built))
    vendor.patch(patcher, torch.backends.cudnn, version=90100)
    patcher.setattr(torch.version, "cuda", None if hip else "13.0")
    patcher.setattr(torch.version, "hip", hip)
    return vendor


def rocm(patcher, chip="gfx942:sramecc+:xnack-"):
    vendor = cuda(patcher, (9, 4), hip="7.0", gcnArchName=chip)
    vendor.patch(patcher, torch.cuda, is_bf16_supported=True)  # whatever the chip
    vendor.out_of_memory = [torch.cuda.OutOfMemoryError("HIP out of memory."), RuntimeError("miopenStatusAllocFailed")]
    return vendor


def mps(patcher, macos=14):
    vendor = Vendor([RuntimeError("MPS backend out of memory (MPS allocated"), RuntimeError("Invalid buffer size: 9")])
    vendor.patch(patcher, torch.backends.mps, is_available=True, get_name="Apple M4", get_core_count=10)
    patcher.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: macos >= major, raising=False)
    vendor.patch(patcher, torch.mps, recommended_max_memory=12 * GIB, driver_allocated_memory=GIB, empty_cache=None)

    def limit(fraction):
        if not isinstance(fraction, float):
            raise TypeError("Invalid type for fraction argument")
        vendor.calls.append(("set_per_process_memory_fraction", fraction))

    patcher.setattr(torch.mps, "set_per_process_memory_fraction", limit)
    patcher.setattr(torch.mps, "synchronize", lambda: vendor.calls.append(("synchronize",)))  # it takes no device
    return vendor


def xpu(patcher, fp64=True, name="Intel(R) Arc(TM) Graphics", has_compiler=True):
    vendor = Vendor(
        [torch.cuda.OutOfMemoryError("XPU out of memory."), RuntimeError("UR_RESULT_ERROR_OUT_OF_RESOURCES")]
    )
    properties = SimpleNamespace(name=name, total_memory=16 * GIB, driver_version="1.6", has_fp64=fp64)
    properties.has_fp16, properties.has_bfloat16_conversions = True, has_compiler
    properties.has_subgroup_matrix_multiply_accumulate_tensor_float32 = fp64 and has_compiler
    vendor.mirror_cuda(patcher, torch.xpu, properties)
    vendor.patch(patcher, torch.xpu, memory_reserved=GIB, mem_get_info=RuntimeError("not supported on this device"))
    switches = SimpleNamespace(allow_tf32=False)
    patcher.setattr(torch.backends, "mkldnn", switches)
    vendor.is_reduced = lambda: (switches.allow_tf32,)
    return vendor


def npu(patcher, recent=True):
    vendor = Vendor([RuntimeError("NPU out of memory. Tried to allocate")])
    module, plugin = ModuleType("torch.npu"), ModuleType("torch_npu")
    plugin.__version__ = "2.14.0"
    vendor.mirror_cuda(patcher, module, SimpleNamespace(name="Ascend910B2", total_memory=16 * GIB))
    vendor.patch(patcher, module, is_bf16_supported=recent)
    module.conv, module.matmul = SimpleNamespace(allow_hf32=True), SimpleNamespace(allow_hf32=False)

    def scaler(init_scale=65536.0, growth_factor=2.0, backoff_factor=0.5, growth_interval=2000):  # no device
        vendor.calls.append(("its own scaler",))
        made = torch.amp.GradScaler("cpu", init_scale, growth_factor, backoff_factor, growth_interval)
        made._sync_dist_overflow_count = lambda: vendor.calls.append(("all_reduce",))  # at every step
        return made

    module.amp = SimpleNamespace(GradScaler=scaler)
    # Naming torch's spare device type "npu" cannot be undone, so here it keeps its own name.
    patcher.setattr("backends.npu.Npu.torch_type", "privateuseone")
    patcher.setattr(torch, "privateuseone", module, raising=False)
    patcher.setitem(sys.modules, "torch_npu", plugin)
    vendor.is_reduced = lambda: (module.conv.allow_hf32, module.matmul.allow_hf32)
    return vendor


def replaying(monkeypatch, replay):
    """Gives the CPU graphs: like a real one, a replay fills the tensors of the capture anew."""

    def capture(self, work):
        outputs = work()
        return lambda: replay(work, outputs), outputs

    monkeypatch.setattr(cpu.Cpu, "graphs", True)
    monkeypatch.setattr(cpu.Cpu, "capture", capture)


def faithful(work, outputs):
    for static, new in zip(outputs, work(), strict=True):
        static.copy_(new)
