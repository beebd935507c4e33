// How a kernel that is compiled for the host reaches the emulator. It includes nothing, so that
// kernels compile quickly.
#pragma once

namespace tensorwise::emulator {

// A device address is a host one with this bit set, so the host faults if it reads through it. So
// does a kernel that is given a host address.
inline constexpr unsigned long kDeviceBit = 1UL << 62;

struct Place {
  unsigned x;
};

struct Hooks {
  Place thread_index;
  Place block_index;

  void (*sync_warp)(unsigned mask);
  unsigned long (*shuffle)(unsigned mask, unsigned long bits, int from_lane);
  unsigned (*match)(unsigned mask, unsigned long bits);
  void (*fence)();
  unsigned (*atomic_increment)(unsigned* word, unsigned last);
  void (*atomic_add)(unsigned long long* word, unsigned long long value);
  void (*atomic_min)(unsigned long long* word, unsigned long long value);
};

// What a module exports for each kernel, as `emulated_NAME`.
struct Entry {
  void (*run)(const void* parameter);
  unsigned long parameter_bytes;
};

}  // namespace tensorwise::emulator
