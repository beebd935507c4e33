#include "tensorwise/jit/loop/cursor.h"

#include <algorithm>
#include <utility>

#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {

Register Cursor::Start(const Size& size, Register member, int lanes, Register mask) {
  if (size.IsFixed()) {
    return (lanes > builder_.LanesOf(member) ? member + builder_.Iota(DType::kInt64, lanes)
                                             : member) *
           size.factor;
  }
  const Memory offsets{DType::kInt64, builder_.Word(DomainWord(launch_.IndexOf(size.domain)))};
  return builder_.Load(offsets, member, lanes, mask) * size.factor;
}

Register Cursor::Member() {
  if (Exists(cohort_)) return cohort_;
  return Start(Size(), member_, AcrossMembers() ? across_.lanes : 1);
}

Register Cursor::Ahead(DType dtype) {
  const Register lanes = builder_.Iota(dtype, across_.lanes);
  return Exists(across_.apart) ? lanes * Convert(across_.apart, dtype) : lanes;
}

Register Cursor::Extent(const Size& size) {
  if (size.IsFixed()) return builder_.Integer(size.factor);
  if (Exists(cohort_)) return lengths_.at(size.domain) * size.factor;
  const Size domain{1, size.domain};
  const int lanes = AcrossMembers() ? across_.lanes : 1;
  const Register mask = AcrossMembers() ? Mask() : Register();
  const Register start = Start(domain, member_, lanes, mask);
  return (Start(domain, member_ + 1, lanes, mask) - start) * size.factor;
}

Register Cursor::Position(const Address& address) {
  Register position = builder_.Integer(0);
  Register in_lanes = position;
  for (const auto& [index, stride] : address) {
    const Register step = Extent(stride);
    position =
        position + (index.variable ? variables_.at(index.variable) * step : step * index.constant);
    if (index.variable && index.variable == across_.variable)
      in_lanes = Ahead(DType::kInt64) * step;
  }
  return position + in_lanes;
}

Memory Cursor::MemoryOf(BufferId id) {
  const Buffer& buffer = launch_.buffers[id];
  Register base = bases_[id];
  if (!Exists(base)) base = builder_.Word(BufferWord(launch_, id));
  if (buffer.for_each_row && Exists(table_row_)) base = base + table_row_ * table_bytes_(buffer);
  return {buffer.dtype, base, fences_[id]};
}

void Cursor::OrderAll(absl::FunctionRef<bool(BufferId)> wanted) {
  const Register fence = builder_.Fence();
  for (BufferId id : launch_.buffers.ids()) {
    if (wanted(id)) fences_[id] = fence;
  }
}

Cursor::Place Cursor::Locate(BufferId id, const Address& address) {
  const Buffer& buffer = launch_.buffers[id];
  if (InCohort(buffer)) return {Position(address) * across_.lanes, builder_.Integer(1), 0, 1};
  Place place{.row = buffer.per_member ? Start(buffer.size, member_) : builder_.Integer(0),
              .active = across_.active};
  if (AcrossMembers() && buffer.per_member) {
    TW_CHECK(buffer.size.IsFixed());
    place.step = builder_.Integer(buffer.size.factor);
  }
  bool whole_rows = true;
  for (const auto& [index, stride] : address) {
    if (!index.variable && stride.IsFixed() && Exists(place.step)) {
      place.column += index.constant * stride.factor;
      continue;
    }
    const Register step = Extent(stride);
    place.row =
        place.row + (index.variable ? variables_.at(index.variable) * step : step * index.constant);
    whole_rows = !Exists(place.step);
    if (index.variable && index.variable == across_.variable) place.step = step;
  }
  if (buffer.lanes > 1) return {place.row * across_.lanes, builder_.Integer(1), 0, 1};
  if (Exists(place.step) && whole_rows && !Exists(across_.apart)) {
    const int64_t step = builder_.IntegerOf(place.step).value_or(0);
    if (step <= kMostUnrolled) place.width = static_cast<int>(step);
  }
  return place;
}

std::pair<Memory, Register> Cursor::Scattered(Memory memory, const Place& place, Register picks) {
  if (!Exists(picks)) picks = Ahead(DType::kInt64);
  const Register first = place.row + place.column;
  if (!Exists(across_.apart)) return {memory, first + picks * place.step};
  memory.base = memory.base + first * SizeOf(memory.dtype);
  return {memory, picks * place.step};
}

Register Cursor::RowMask(const Place& place) {
  if (!Exists(place.active)) return {};
  return builder_.FirstLanes(
      place.width == 1 ? place.active : Convert(place.active, DType::kInt64) * place.width,
      across_.lanes * place.width);
}

Register Cursor::Load(BufferId buffer, const Address& address, Register picks) {
  if (const auto held = held_.find(buffer); held != held_.end()) return held->second;
  const Memory memory = MemoryOf(buffer);
  const Place place = Locate(buffer, address);
  if (!Exists(place.step)) return builder_.Load(memory, place.row);
  if (place.width == 0 || Exists(picks)) {
    const auto [from, indices] = Scattered(memory, place, picks);
    return builder_.Load(from, indices, across_.lanes, Mask());
  }
  const Register rows =
      builder_.Load(memory, place.row, across_.lanes * place.width, RowMask(place));
  if (place.width == 1) return rows;
  return builder_.Shuffle(rows, rows, across_.lanes, [&](int lane) {
    return lane * place.width + static_cast<int>(place.column);
  });
}

Register Cursor::Gather(BufferId id, Register offset, Register ok) {
  const Buffer& buffer = launch_.buffers[id];
  const Memory memory = MemoryOf(id);
  const int lanes = across_.lanes;
  if (InCohort(buffer)) {
    // Such a buffer is short, and always has a first element.
    const Register row = Select(ok, offset, 0) * lanes;
    if (builder_.LanesOf(row) == 1) return builder_.Load(memory, row, lanes);
    const Register indices = Convert(row, DType::kInt32) + builder_.Iota(DType::kInt32, lanes);
    return builder_.Load(memory, indices, lanes);
  }
  // A cohort's spare lanes repeat a member, and must get what it gets.
  const Register used = Exists(cohort_) ? Register() : Mask();
  const Register start = !buffer.per_member ? builder_.Integer(0)
                         : AcrossMembers()  ? Start(buffer.size, member_, lanes, used)
                                            : Start(buffer.size, member_);
  const Register index = start + offset;
  const int wanted = builder_.LanesOf(index);
  auto load = [&] { return builder_.Gather(memory, index, wanted > 1 ? used : Register()); };
  if (builder_.IntegerOf(ok) == 1) return load();
  if (builder_.LanesOf(ok) == 1) {
    const Register value =
        builder_.Local(builder_.Splat(builder_.Constant({buffer.dtype}), wanted));
    builder_.If(ok, [&] { builder_.Write(value, load()); });
    return builder_.Read(value);
  }
  return builder_.Gather(memory, builder_.Splat(index, lanes), Exists(used) ? ok & used : ok);
}

void Cursor::Store(BufferId buffer, const Address& address, Register value) {
  const Place place = Locate(buffer, address);
  if (!Exists(place.step)) return builder_.Store(MemoryOf(buffer), place.row, value);
  pending_.push_back({buffer, place, builder_.Splat(value, across_.lanes)});
}

void Cursor::Flush() {
  std::vector<PendingStore> stores = std::exchange(pending_, {});
  auto row_of = [](const PendingStore& store) {
    return std::pair(store.buffer, store.place.row.id);
  };
  std::ranges::stable_sort(stores, {}, [&](const PendingStore& store) {
    return std::pair(row_of(store), store.place.column);
  });
  for (auto store = stores.begin(); store != stores.end();) {
    const Memory memory = MemoryOf(store->buffer);
    const Place place = store->place;
    const auto row_end = std::find_if(store, stores.end(), [&](const PendingStore& next) {
      return row_of(next) != row_of(*store);
    });
    if (row_end - store != place.width) {
      for (; store != row_end; ++store) {
        const auto [to, indices] = Scattered(memory, store->place);
        builder_.Store(to, indices, store->value, Mask());
      }
      continue;
    }
    std::vector<Register> columns;
    for (; store != row_end; ++store) columns.push_back(store->value);
    Register rows = builder_.Concatenate(columns);
    if (place.width > 1) {
      rows = builder_.Shuffle(rows, rows, across_.lanes * place.width, [&](int lane) {
        return lane % place.width * across_.lanes + lane / place.width;
      });
    }
    const Register whole = Exists(overrun_) ? overrun_ : builder_.Constant({DType::kBool});
    builder_.If(whole, [&] { builder_.Store(memory, place.row, rows); });
    builder_.If(whole ^ 1, [&] { builder_.Store(memory, place.row, rows, RowMask(place)); });
  }
}

}  // namespace tensorwise::jit
