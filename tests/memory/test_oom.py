import errno

import pytest
import torch

from hpsearch.memory.oom import MESSAGES, Sign, classify, requested_bytes

SEEN = [
    ("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 15.77 GiB", Sign.DEVICE),
    ("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported", Sign.DEVICE_FATAL),
    ("CUDA driver error: out of memory", Sign.DEVICE_FATAL),
    ("HIP out of memory. Tried to allocate 20.00 MiB", Sign.DEVICE),
    ("MPS backend out of memory (MPS allocated: 8.00 GB)", Sign.DEVICE),
    ("Invalid buffer size: 40.00 GB", Sign.DEVICE),
    ("XPU out of memory. Tried to allocate 1.00 GiB", Sign.DEVICE),
    ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", Sign.DEVICE),
    ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", Sign.DEVICE),
    ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", Sign.DEVICE),
    ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED", Sign.HOST),
    ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 800 bytes", Sign.HOST),
    ("DefaultCPUAllocator: not enough memory: you tried to allocate 800 bytes", Sign.HOST),
    ("std::bad_alloc", Sign.HOST),
    ("cuFFT error: CUFFT_ALLOC_FAILED", Sign.DEVICE),
    ("cusolver error: CUSOLVER_STATUS_ALLOC_FAILED, when calling `cusolverDnCreate(handle)`", Sign.DEVICE),
    ("input tensor must fit into 32-bit index math", Sign.DEVICE),
    ("Expected output.numel() <= std::numeric_limits<int32_t>::max() to be true", Sign.DEVICE),
    ("upsample_nearest_nhwc only supports output tensors with less than INT_MAX elements", Sign.DEVICE),
    (
        "Efficient attention cannot produce valid seed and offset outputs when the batch size exceeds",
        Sign.DEVICE,
    ),
    ("CUDA error: invalid configuration argument", Sign.AMBIGUOUS),
    ("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm`", Sign.AMBIGUOUS),
    ("unable to mmap 90 bytes from file <model.safetensors>: Cannot allocate memory (12)", Sign.HOST),
    ("FIND was unable to find an engine to execute this computation", Sign.AMBIGUOUS),
    ("GET was unable to find an engine to execute this computation", Sign.AMBIGUOUS),
    ("Unable to find a valid cuDNN algorithm to run convolution", Sign.AMBIGUOUS),
    ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR", Sign.AMBIGUOUS),
    ("cuDNN error: CUDNN_STATUS_NOT_SUPPORTED. This error may appear if", Sign.AMBIGUOUS),
    ("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", Sign.AMBIGUOUS),
    ("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", Sign.AMBIGUOUS),
    ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", Sign.AMBIGUOUS),
    ("NVML_SUCCESS == r INTERNAL ASSERT FAILED at CUDACachingAllocator.cpp", Sign.DEVICE),
    ("NVML_SUCCESS == DriverAPI::get()->nvmlInit_v2_() INTERNAL ASSERT FAILED at", Sign.DEVICE),
    ("Triton Error [CUDA]: out of memory", Sign.DEVICE_FATAL),
    ("Triton Error [HIP]:  Code: 2, Messsage: out of memory", Sign.DEVICE_FATAL),
    ("HIP error: out of memory", Sign.DEVICE_FATAL),
    ("HIP error: hipErrorOutOfMemory", Sign.DEVICE_FATAL),
    ("CUDA error: HIPBLAS_STATUS_ALLOC_FAILED when calling `hipblasCreate(handle)`", Sign.DEVICE),
    ("rocblas_status_memory_error", Sign.DEVICE),
    ("miopenStatusAllocFailed", Sign.DEVICE),
    ("miopenStatusUnknownError", Sign.AMBIGUOUS),
    ("miopenStatusInternalError", Sign.AMBIGUOUS),
    ("CUDA error: no kernel image is available for execution on the device", Sign.UNSUITED),
    ("HIP error: invalid device function", Sign.UNSUITED),
    ("CUDA error: uncorrectable ECC error encountered", Sign.BROKEN),
    ("CUDA error: uncorrectable NVLink error detected during the execution", Sign.BROKEN),
    ("CUDA error: the launch timed out and was terminated", Sign.UNSUITED),
    ("Expected canUse32BitIndexMath(input) && canUse32BitIndexMath(output) to be true", Sign.AMBIGUOUS),
    ("A process in the process pool was terminated abruptly while the future was running", Sign.AMBIGUOUS),
    ("The exit codes of the workers are {SIGKILL(-9)}", Sign.AMBIGUOUS),
    ("traceback : Signal 9 (SIGKILL) received by PID 6494", Sign.KILLED),
    ("process 1 terminated with signal SIGKILL", Sign.KILLED),
    ("could not create a primitive", Sign.AMBIGUOUS),
    ("could not execute a primitive", Sign.AMBIGUOUS),
    ("can't start new thread", Sign.AMBIGUOUS),
    ("DataLoader worker (pid 12) is killed by signal: Killed. ", Sign.AMBIGUOUS),
    ("CUDA error: device-side assert triggered", Sign.CONTEXT_LOST),
    ("CUDA error: an illegal memory access was encountered", Sign.CONTEXT_LOST),
    ("CUDA error: misaligned address", Sign.CONTEXT_LOST),
    ("CUDA error: unspecified launch failure", Sign.CONTEXT_LOST),
]


@pytest.mark.parametrize(("message", "sign"), SEEN)
def test_each_message(message, sign):
    assert classify(RuntimeError(message)) is sign


def test_each_row_of_the_table_has_a_case():
    assert [phrase for phrase in MESSAGES if not any(phrase in message for message, _ in SEEN)] == []


def test_types():
    assert classify(torch.OutOfMemoryError("in new words")) is Sign.DEVICE
    assert classify(MemoryError()) is classify(OSError(errno.ENOMEM, "no")) is Sign.HOST


def test_the_real_allocator():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(2**60, dtype=torch.uint8)
    assert (classify(refusal.value), requested_bytes(refusal.value)) == (Sign.HOST, 2**60)


def test_a_cause_counts_but_a_bug_in_a_handler_does_not():
    wrapped, later = ValueError("in my layer"), KeyError("loss")
    wrapped.__cause__ = later.__context__ = RuntimeError(SEEN[0][0])
    assert (classify(wrapped), requested_bytes(wrapped)) == (Sign.DEVICE, 2**31)
    assert classify(later) is None


@pytest.mark.parametrize(
    "error",
    [
        ValueError("set 'CUDA out of memory' handling in the config"),
        RuntimeError("the replay buffer is out of memory slots"),
        RuntimeError("mat1 and mat2 shapes cannot be multiplied"),
        RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"),
        RuntimeError("unsupported memory format Preserve"),
        RuntimeError("out of resource: shared memory, Required: 163842, Hardware limit: 101376"),
        IndexError("index out of range in self"),
        OSError(errno.ENOSPC, "No space left on device"),
    ],
)
def test_look_alikes(error):
    assert classify(error) is None
