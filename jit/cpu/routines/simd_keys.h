// Turns values into keys and back, in loops that the compiler vectorises. Part of simd.cc.

namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE {

// For values as wide as their keys.
template <typename Key>
class Coding {
 public:
  explicit Coding(Order order) : reverse_(order.descending ? -1 : 0) {
    if (IsFloat(order.dtype)) {
      using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
      magnitude_ = std::numeric_limits<Key>::max();
      // Makes -inf the least key, so that negative NaNs wrap round to join the positive ones.
      shift_ = (Bits{1} << (std::numeric_limits<Float>::digits - 1)) - 1;
    } else if (IsUnsigned(order.dtype)) {
      shift_ = std::numeric_limits<Key>::min();
    }
  }

  Key KeyOf(Key bits) const { return static_cast<Key>(Flip(bits) - shift_) ^ reverse_; }
  Key BitsOf(Key key) const { return Flip(static_cast<Key>((key ^ reverse_) + shift_)); }

 private:
  using Bits = std::make_unsigned_t<Key>;

  // Negative floats descend as their magnitude grows.
  Key Flip(Key bits) const { return bits ^ ((bits >> (8 * sizeof(Key) - 1)) & magnitude_); }

  Key reverse_;
  Key magnitude_ = 0;
  Bits shift_ = 0;
};

// Calls `visitor` with a zero of the type of a dtype of one or two bytes.
template <typename Visitor>
void VisitNarrow(DType dtype, Visitor visitor) {
  if (SizeOf(dtype) == 1) return IsSignedInteger(dtype) ? visitor(int8_t{}) : visitor(uint8_t{});
  IsSignedInteger(dtype) ? visitor(int16_t{}) : visitor(uint16_t{});
}

template <typename Key>
bool Encode(Order order, const void* values, int64_t count, Key* keys) {
  Key negative_zeros = 0;
  if (SizeOf(order.dtype) == sizeof(Key)) {
    const Coding<Key> coding(order);
    for (int64_t i = 0; i < count; ++i) {
      Key bits;
      std::memcpy(&bits, static_cast<const Key*>(values) + i, sizeof(bits));
      keys[i] = coding.KeyOf(bits);
      negative_zeros |= -Key{bits == std::numeric_limits<Key>::min()};
    }
  } else if constexpr (sizeof(Key) == 4) {
    const Key reverse = order.descending ? -1 : 0;
    VisitNarrow(order.dtype, [=]<typename T>(T) {
      for (int64_t i = 0; i < count; ++i) keys[i] = static_cast<const T*>(values)[i] ^ reverse;
    });
  }
  return negative_zeros != 0 && IsFloat(order.dtype);
}

template <typename Key>
void Decode(Order order, const Key* keys, int64_t count, void* values) {
  if (SizeOf(order.dtype) == sizeof(Key)) {
    const Coding<Key> coding(order);
    for (int64_t i = 0; i < count; ++i) {
      const Key bits = coding.BitsOf(keys[i]);
      std::memcpy(static_cast<Key*>(values) + i, &bits, sizeof(bits));
    }
  } else if constexpr (sizeof(Key) == 4) {
    const Key reverse = order.descending ? -1 : 0;
    VisitNarrow(order.dtype, [=]<typename T>(T) {
      for (int64_t i = 0; i < count; ++i) static_cast<T*>(values)[i] = keys[i] ^ reverse;
    });
  }
}

}  // namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE
