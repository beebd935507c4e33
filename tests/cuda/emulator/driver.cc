// A stand-in for libcuda.so.1. Device memory is poisoned, and unreadable by the host. Every stream
// is non-blocking.
//
// TENSORWISE_EMULATOR_DEVICES and TENSORWISE_EMULATOR_VERSION set what it reports.

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_replace.h"
#include "tensorwise/tests/cuda/emulator/controls.h"
#include "tensorwise/tests/cuda/emulator/grid.h"
#include "tensorwise/tests/cuda/emulator/host_module.h"
#include "tensorwise/tests/cuda/emulator/stream.h"
#include "tensorwise/tests/cuda/emulator/support.h"

// NOLINTBEGIN(readability-identifier-naming,performance-no-int-to-ptr):
// the names and signatures are the driver's.

using namespace tensorwise::emulator;

Controls& tensorwise::emulator::emulator_controls = *new Controls;

struct CUctx_st {
  int device;
  std::shared_ptr<Stream> legacy;
};
struct CUstream_st {
  // Null once it is destroyed.
  std::shared_ptr<Stream> stream;
  CUcontext context;
};
struct CUevent_st {
  Point point;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

namespace {

constexpr int kPoison = 0xA5;

struct Allocation {
  // LeakSanitizer cannot follow a device's address.
  void* memory;
  size_t bytes;
  int device;
};

struct Machine {
  std::mutex mutex;
  std::map<int, CUctx_st> contexts;
  std::vector<std::shared_ptr<Stream>> streams;
  std::map<CUdeviceptr, Allocation> allocations;
};
Machine& machine = *new Machine;
thread_local std::array<CUcontext, 16> context_stack;
thread_local int context_depth = 0;

CUctx_st& Current() { return *context_stack[context_depth - 1]; }

std::shared_ptr<Stream> NewStream() {
  return machine.streams.emplace_back(std::make_shared<Stream>(machine.streams.size() + 1));
}

Stream& StreamOf(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return *Current().legacy;
  if (handle->stream == nullptr) Die("a stream is used after it was destroyed");
  if (handle->context != &Current()) Die("a stream is used in another device's context");
  return *handle->stream;
}

// Runs the body of a call that needs a context.
template <typename Body>
CUresult InContext(Body body) {
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  const std::lock_guard lock(machine.mutex);
  CUresult result = CUDA_SUCCESS;
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
  } else {
    result = body();
  }
  for (bool again = true; again;) {
    again = false;
    for (const auto& stream : machine.streams) again |= stream->RunEagerSteps();
  }
  return result;
}

const Allocation* Around(CUdeviceptr address, size_t bytes) {
  auto found = machine.allocations.upper_bound(address);
  if (found == machine.allocations.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

void* OnHost(CUdeviceptr address, size_t bytes) {
  if (Around(address, bytes) == nullptr)
    Die("a copy or a product reaches outside the device's allocations");
  return reinterpret_cast<void*>(address ^ kDeviceBit);
}

template <typename To, typename From>
CUresult Give(To* to, From value) {
  *to = value;
  return CUDA_SUCCESS;
}

}  // namespace

void tensorwise::emulator::Enqueue(CUstream stream, std::function<void()> work) {
  InContext([&] { StreamOf(stream).Add(std::move(work)); });
}

void* tensorwise::emulator::OnHost(const void* data, size_t bytes) {
  return ::OnHost(reinterpret_cast<CUdeviceptr>(data), bytes);
}

// NVRTC calls it if it finds a driver.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuInit(unsigned) {
  return Setting("DEVICES", 1) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}
CUresult cuDriverGetVersion(int* version) {
  return Give(version, Setting("VERSION", CUDA_VERSION));
}
CUresult cuGetErrorString(CUresult, const char** text) {
  return Give(text, "refused by the emulator");
}
CUresult cuDeviceGetCount(int* count) { return Give(count, Setting("DEVICES", 1)); }
CUresult cuDeviceGet(CUdevice* device, int index) { return Give(device, index); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) {
  return Give(bytes, emulator_controls.total_bytes);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "emulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return Give(value, 9);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return Give(value, 0);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::lock_guard lock(machine.mutex);
  if (!machine.contexts.contains(device)) machine.contexts[device] = {device, NewStream()};
  return Give(context, &machine.contexts[device]);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Give(&context_stack.at(context_depth++), context);
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return context_depth > 0 ? Give(context, context_stack[--context_depth])
                           : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Give(context, context_depth > 0 ? &Current() : nullptr);
}

CUresult cuCtxSynchronize() {
  return InContext([] {
    ++emulator_controls.synchronisations;
    for (const auto& stream : machine.streams) stream->end().Reach();
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return InContext([&] { *stream = new CUstream_st{NewStream(), &Current()}; });
}

CUresult cuStreamDestroy(CUstream stream) {
  return InContext([&] { stream->stream = nullptr; });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return Give(context, stream->context);
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return InContext([&] { *id = StreamOf(stream).id(); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return InContext([&] {
    if (!emulator_controls.drops_waits) StreamOf(stream).Wait(event->point);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return InContext([&] {
    ++emulator_controls.synchronisations;
    if (!emulator_controls.drops_synchronisation) StreamOf(stream).end().Reach();
  });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return InContext([&] { *event = new CUevent_st; });
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return InContext([&] {
    event->time = std::make_shared<std::chrono::steady_clock::time_point>();
    StreamOf(stream).AddEagerly([time = event->time] { *time = std::chrono::steady_clock::now(); });
    event->point = StreamOf(stream).end();
  });
}

CUresult cuEventQuery(CUevent event) {
  return InContext([&] { return event->point.HasPassed() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
}

CUresult cuEventSynchronize(CUevent event) {
  return InContext([&] { event->point.Reach(); });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return InContext([&] {
    if (!start->point.HasPassed() || !end->point.HasPassed()) return CUDA_ERROR_NOT_READY;
    return Give(milliseconds,
                std::chrono::duration<float, std::milli>(*end->time - *start->time).count());
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) { return Give(pool, nullptr); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool, CUstream) {
  return InContext([&] {
    void* memory = nullptr;
    size_t wanted = bytes;
    for (const auto& [start, allocation] : machine.allocations) wanted += allocation.bytes;
    if (wanted > emulator_controls.total_bytes || posix_memalign(&memory, 256, bytes) != 0)
      return CUDA_ERROR_OUT_OF_MEMORY;
    std::memset(memory, kPoison, bytes);
    *address = reinterpret_cast<CUdeviceptr>(memory) ^ kDeviceBit;
    machine.allocations[*address] = {memory, bytes, Current().device};
    ++emulator_controls.allocations;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return InContext([&] {
    StreamOf(stream).AddEagerly([address] {
      if (!machine.allocations.contains(address)) Die("what is freed is no allocation");
      const auto [memory, bytes, device] = machine.allocations[address];
      // Unlike memset, it cannot be left out because the memory is then freed.
      explicit_bzero(memory, bytes);
      std::free(memory);
      machine.allocations.erase(address);
      --emulator_controls.allocations;
    });
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return InContext([&] {
    ++emulator_controls.uploads;
    StreamOf(stream).Add([=] { std::memcpy(OnHost(to, bytes), from, bytes); });
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return InContext(
      [&] { StreamOf(stream).Add([=] { std::memcpy(to, OnHost(from, bytes), bytes); }); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return InContext([&] {
    StreamOf(stream).Add([=] { std::memcpy(OnHost(to, bytes), OnHost(from, bytes), bytes); });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return InContext(
      [&] { StreamOf(stream).Add([=] { std::memset(OnHost(to, bytes), value, bytes); }); });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return InContext([&] {
    const Allocation* allocation = Around(address, 1);
    if (allocation == nullptr || attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      return CUDA_ERROR_INVALID_VALUE;
    return Give(static_cast<int*>(value), allocation->device);
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return InContext([&] {
    std::string source = static_cast<const char*>(image);
    if (!source.starts_with(kImageHeading)) return CUDA_ERROR_INVALID_IMAGE;
    const Controls& planted = emulator_controls;
    if (!planted.original.empty() &&
        absl::StrReplaceAll({{planted.original, planted.replacement}}, &source) == 0) {
      Die("the source has no place for the planted fault");
    }
    return Give(module, static_cast<CUmodule>(LoadForHost(source)));
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  void* const entry = dlsym(module, ("emulated_" + std::string(name)).c_str());
  return entry != nullptr ? Give(function, static_cast<CUfunction>(entry)) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule module) {
  return InContext([&] { dlclose(module); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void** parameters, void**) {
  return InContext([&] {
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024)
      return CUDA_ERROR_INVALID_VALUE;
    if (blocks_y * blocks_z * threads_y * threads_z != 1 || shared_bytes != 0)
      return CUDA_ERROR_NOT_SUPPORTED;
    ++emulator_controls.launches;
    const Entry& kernel = *reinterpret_cast<const Entry*>(function);
    const auto* parameter = static_cast<const char*>(parameters[0]);
    StreamOf(stream).Add(
        [=, &kernel, copy = std::vector(parameter, parameter + kernel.parameter_bytes)] {
          RunGrid(kernel, copy.data(), blocks, threads);
        });
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-identifier-naming,performance-no-int-to-ptr)
