"""The GPU that a WebGPU runtime gets, which neither ONNX Runtime nor LiteRT will name."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ctypes
    import struct
    import sys


def vulkan_gpu() -> str:
    if sys.platform != "linux":  # There WebGPU is on the system's own API.
        return "the default WebGPU adapter"
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        raise RuntimeError("it needs Vulkan, and there is no libvulkan.so.1") from None
    instance, count, devices = ctypes.c_void_p(), ctypes.c_uint32(16), (ctypes.c_void_p * 16)()
    creation = ctypes.create_string_buffer(struct.pack("I", 1), 64)  # An empty create info.
    if vulkan.vkCreateInstance(creation, None, ctypes.byref(instance)):
        raise RuntimeError("it needs Vulkan, and no Vulkan driver works")
    failed = vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices) < 0
    found = []
    for device in devices[: 0 if failed else count.value]:
        properties = ctypes.create_string_buffer(1024)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)
        kind, name = struct.unpack_from("I256s", properties, 16)
        # WebGPU prefers a discrete GPU, then an integrated one. The last kind is software.
        rank = (2, 1, 3, 0, 4).index(kind)
        found.append((rank, "emulated: " * (kind == 4) + name.partition(b"\0")[0].decode()))
    vulkan.vkDestroyInstance(instance, None)
    if not found:
        raise RuntimeError("it needs Vulkan, which lists no device")
    return str(min(found)[1])
