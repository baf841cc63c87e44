"""Each vendor's corner of torch, behaving as its documentation and source say, for a machine without the device."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType, SimpleNamespace

import torch
from sound_card import H100_READINGS

from backends import cpu
from backends.sensors import Reading, Sensor

GIB = 2**30
# A sound card under load, with every reading that a verdict needs. The figures are an H100 SXM's.
SOUND = Reading(
    temperature_c=62.0,
    power_w=650.0,
    clock_mhz=1755.0,
    memory_clock_mhz=2619.0,
    utilization_percent=99.0,
    throttle=(),
    processes=1,
    remap_pending=False,
    remap_failed=False,
    rated_gb_per_s=3352.3,
    rated_fp32_tflops=66.91,
    rated_half_tflops=1070.53,
    **H100_READINGS,
)


class Vendor:
    """What a contract test needs to know of a backend's other side."""

    def __init__(self, out_of_memory, is_reduced=None):
        self.probes = []  # where the functions are that no measurement needs
        self.out_of_memory, self.is_reduced = out_of_memory, is_reduced
        self.collectives = None  # what its plug-in registers, where torch has none of its own
        self.has_own_scaler = False
        self.calls = []

    def patch(self, patcher, module, **functions):
        for name, value in functions.items():

            def function(*arguments, name=name, value=value):
                self.calls.append((name, *arguments))
                if isinstance(value, Exception):
                    raise value
                return value

            patcher.setattr(module, name, function, raising=False)

    def optional(self, patcher, module, **functions):
        self.patch(patcher, module, **functions)
        self.probes += [(module, name) for name in functions]

    def mirror_cuda(self, patcher, module, properties, graph_class):
        self.patch(patcher, module, is_available=True, device_count=2, get_device_properties=properties)
        self.patch(patcher, module, set_device=None, synchronize=None)
        self.optional(patcher, module, mem_get_info=(10 * GIB, 16 * GIB), max_memory_allocated=GIB, empty_cache=None)
        self.optional(patcher, module, reset_peak_memory_stats=None, set_per_process_memory_fraction=None)

        def stream(name):
            return SimpleNamespace(name=name, wait_stream=lambda other: self.calls.append((name, "waits", other.name)))

        @contextmanager
        def within(*call):
            self.calls.append(call)
            yield
            self.calls.append(("leave",))

        graph = SimpleNamespace(replay=lambda: self.calls.append(("replay",)))
        self.patch(patcher, module, Stream=stream("side"), current_stream=stream("main"), **{graph_class: graph})
        patcher.setattr(module, "stream", lambda stream: within("enter", stream.name), raising=False)
        patcher.setattr(module, "graph", lambda graph, stream: within("capture", stream.name), raising=False)


def cuda_is_reduced():
    return torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32


def cuda(patcher, capability=(8, 6), built=("sm_75", "sm_80", "sm_90a", "compute_120"), hip=None, **more):
    vendor = Vendor([torch.cuda.OutOfMemoryError("CUDA out of memory."), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")])
    vendor.out_of_memory.append(RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp"'))
    vendor.is_reduced = cuda_is_reduced
    major, minor = capability
    place = {"pci_domain_id": 0, "pci_bus_id": 59, "pci_device_id": 0, "uuid": "00000000-1111-2222-3333-444444444444"}
    properties = SimpleNamespace(name="Card", major=major, minor=minor, total_memory=16 * GIB, is_integrated=0)
    vars(properties).update(place | more)
    vendor.mirror_cuda(patcher, torch.cuda, properties, "CUDAGraph")
    vendor.optional(patcher, torch.cuda, get_arch_list=list(built))
    vendor.optional(patcher, torch.backends.cudnn, version=90100)
    patcher.setattr(torch.version, "cuda", None if hip else "13.0")
    patcher.setattr(torch.version, "hip", hip)
    return vendor


def rocm(patcher, chip="gfx942:sramecc+:xnack-", **more):
    vendor = cuda(patcher, (9, 4), hip="7.0", gcnArchName=chip, multi_processor_count=304, **more)
    patcher.setenv("MIOPEN_USER_DB_PATH", "tuned-by-an-earlier-run")
    vendor.patch(patcher, torch.cuda, is_bf16_supported=True)  # whatever the chip
    vendor.out_of_memory = [torch.cuda.OutOfMemoryError("HIP out of memory."), RuntimeError("miopenStatusAllocFailed")]
    return vendor


def mps(patcher, macos=14):
    vendor = Vendor([RuntimeError("MPS backend out of memory (MPS allocated"), RuntimeError("Invalid buffer size: 9")])
    vendor.patch(patcher, torch.backends.mps, is_available=True)
    vendor.optional(patcher, torch.backends.mps, get_name="Apple M4", get_core_count=10)
    patcher.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: macos >= major, raising=False)
    vendor.optional(patcher, torch.mps, recommended_max_memory=12 * GIB, driver_allocated_memory=GIB, empty_cache=None)

    def limit(fraction):
        if not isinstance(fraction, float):
            raise TypeError("Invalid type for fraction argument")
        vendor.calls.append(("set_per_process_memory_fraction", fraction))

    patcher.setattr(torch.mps, "set_per_process_memory_fraction", limit)
    vendor.probes += [(torch.mps, "set_per_process_memory_fraction"), (torch.backends.mps, "is_macos_or_newer")]
    patcher.setattr(torch.mps, "synchronize", lambda: vendor.calls.append(("synchronize",)))  # it takes no device
    return vendor


def xpu(patcher, fp64=True, name="Intel(R) Arc(TM) Graphics", has_compiler=True, **more):
    vendor = Vendor(
        [torch.cuda.OutOfMemoryError("XPU out of memory."), RuntimeError("UR_RESULT_ERROR_OUT_OF_RESOURCES")]
    )
    properties = SimpleNamespace(name=name, total_memory=16 * GIB, driver_version="1.6", has_fp64=fp64, **more)
    properties.has_fp16, properties.has_bfloat16_conversions = True, has_compiler
    properties.has_subgroup_matrix_multiply_accumulate_tensor_float32 = fp64 and has_compiler
    vendor.mirror_cuda(patcher, torch.xpu, properties, "XPUGraph")
    vendor.optional(patcher, torch.xpu, memory_reserved=GIB)
    vendor.patch(patcher, torch.xpu, mem_get_info=RuntimeError("not supported on this device"))
    switches = SimpleNamespace(allow_tf32=False)
    patcher.setattr(torch.backends, "mkldnn", switches)
    vendor.is_reduced = lambda: (switches.allow_tf32,)
    return vendor


def plug_in(patcher, name, backend_class, module):
    plugin = ModuleType(f"torch_{name}")
    plugin.__version__ = "2.14.0"
    module._is_in_bad_fork, module.manual_seed_all = lambda: False, lambda seed: None
    patcher.setitem(sys.modules, plugin.__name__, plugin)
    # Naming torch's spare device type cannot be undone, so here it keeps its own name, and its kernels.
    patcher.setattr(f"backends.{name}.{backend_class}.torch_type", "privateuseone")
    patcher.setattr(f"backends.{name}.forbid_plugin_fallback", lambda: None)
    patcher.setattr(torch, "privateuseone", module, raising=False)


def npu(patcher, recent=True, name="Ascend910B2"):
    vendor = Vendor([RuntimeError("NPU out of memory. Tried to allocate")])
    module = ModuleType("torch.npu")
    vendor.mirror_cuda(patcher, module, SimpleNamespace(name=name, total_memory=16 * GIB), "NPUGraph")
    module.config, module.set_compile_mode = SimpleNamespace(), lambda jit_compile: None
    vendor.patch(patcher, module, is_bf16_supported=recent)
    module.conv, module.matmul = SimpleNamespace(allow_hf32=True), SimpleNamespace(allow_hf32=False)

    def scaler(init_scale=65536.0, growth_factor=2.0, backoff_factor=0.5, growth_interval=2000):  # no device
        vendor.calls.append(("its own scaler",))
        made = torch.amp.GradScaler("cpu", init_scale, growth_factor, backoff_factor, growth_interval)
        made._sync_dist_overflow_count = lambda: vendor.calls.append(("all_reduce",))  # at every step
        return made

    module.amp = SimpleNamespace(GradScaler=scaler)
    plug_in(patcher, "npu", "Npu", module)
    vendor.collectives, vendor.has_own_scaler = "hccl", True
    vendor.is_reduced = lambda: (module.conv.allow_hf32, module.matmul.allow_hf32)
    return vendor


def npu_table(*chips, second_column="", processes=None):
    lines = [
        "| npu-smi 24.1.0        Version: 24.1.0.3 |",
        "| NPU   Name  | Health | Power(W)    Temp(C)     Hugepages-Usage(page)|",
        f"| Chip  {second_column} | Bus-Id | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB) |",
        "+=====+=====+=====+",
    ]
    for card, chip, bus, watts, degrees in chips:
        lines.append(f"| {card}     910B2 | OK    | {watts}     {degrees}     0    / 0  |")
        lines += [f"| {chip}   | {bus.upper()}  | 93     0    / 0     40100/ 65536 |", "+=====+=====+=====+"]
    if processes is not None:
        lines.append("| NPU     Chip | Process id | Process name | Process memory(MB) |")
        lines += [f"| {card}       {chip} | 4242 | python | 900 |" for card, chip in processes]
        lines.append("| No running processes found in NPU 7 |")
    return "\n".join(lines)


def musa(patcher, capability=(3, 1)):
    vendor = Vendor([torch.cuda.OutOfMemoryError("MUSA out of memory.")])
    module, (major, minor) = ModuleType("torch.musa"), capability
    properties = SimpleNamespace(name="MTT S5000", major=major, minor=minor, total_memory=16 * GIB)
    vendor.mirror_cuda(patcher, module, properties, "MUSAGraph")

    def scaler(**options):
        vendor.calls.append(("its own scaler",))
        return torch.amp.GradScaler("cpu", **options)

    module.amp = SimpleNamespace(GradScaler=scaler)
    vendor.collectives, vendor.has_own_scaler = "mccl", True
    mudnn, matmul = SimpleNamespace(allow_tf32=True), SimpleNamespace(allow_tf32=True)
    vendor.optional(patcher, mudnn, version=3100)
    patcher.setattr(torch.backends, "mudnn", mudnn, raising=False)
    patcher.setattr(torch.backends, "musa", SimpleNamespace(matmul=matmul), raising=False)
    plug_in(patcher, "musa", "Musa", module)
    vendor.is_reduced = lambda: (mudnn.allow_tf32, matmul.allow_tf32)
    return vendor


def xla(patcher, kind="TPU"):
    vendor = Vendor([RuntimeError("RESOURCE_EXHAUSTED: Attempting to allocate 2.00G")])
    names = ("", ".core.xla_model", ".debug.metrics", ".runtime", ".backends")
    plugin, model, metrics, runtime, switches = modules = [ModuleType(f"torch_xla{name}") for name in names]
    for module in modules:
        patcher.setitem(sys.modules, module.__name__, module)
    plugin.__version__ = "2.9.0"
    vendor.collectives = ""  # none that torchrun's ranks can use
    vendor.patch(patcher, plugin, device_count=1, device=torch.device("xla", 0), sync=None)
    vendor.patch(patcher, model, xla_device_kind="TPU v5 lite")
    memory = {"bytes_used": GIB, "bytes_limit": 16 * GIB, "peak_bytes_used": 2 * GIB}
    vendor.optional(patcher, model, get_memory_info=memory if kind == "TPU" else RuntimeError("not implemented"))
    model.wait_device_ops = lambda: vendor.calls.append(("synchronize",))
    vendor.patch(patcher, metrics, counter_value=None, counter_names=[])
    vendor.patch(patcher, runtime, device_type=kind)
    vendor.patch(patcher, switches, set_mat_mul_precision=None)
    vendor.is_reduced = lambda: (("set_mat_mul_precision", "highest") not in vendor.calls,)
    return vendor


def sensors(patcher, backend="npu", read=None, **changes):
    """Gives a backend's devices, in this process, SOUND's readings with `changes`, or else what `read()` returns.

    Sensors are read by the command and not by its workers, so this serves `warm` runs on the simulated device too.
    """

    class Scripted(Sensor):
        interval = 0.05

        def read(self):
            return read() if read else replace(SOUND, **changes)

    patcher.setitem(sys.modules, f"backends.sensors.{backend}", SimpleNamespace(connect=lambda device: Scripted()))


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
