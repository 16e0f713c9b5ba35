"""One file per way to ask a host about its GPUs. Each has a `read` that returns an `Inventory`.

Each runs as a process of its own, with a time-out. What they see:

- nvml: memory in use, and uncorrected ECC errors.
- nvidia-smi: both, but not the memory in use of a MIG slice, whose size is its profile's nominal
  one.
- amd-smi: memory in use, and ECC errors where the card reports them.
- rocm-smi: memory in use only.
- rocminfo: neither. It gives no PCI domain.
- torch: neither, and no address. It is tried only under WSL, when nothing else found a GPU. The
  engine's torch must be a ROCm build and see a device, and its vLLM must not be a CPU build.
"""
