// `_core.Nested` and `_core.Axis`. Integers come in, and go out, as int64 tensors on the CPU.

#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

using AxisVector = std::vector<RaggedAxis>;

absl::Span<const int64_t> Integers(const Tensor& tensor) { return tensor.elements<int64_t>(); }

// None unless each member is a NumPy array that can be borrowed.
std::optional<NestedTensor> FromArrays(const nb::list& arrays,
                                       const std::optional<std::vector<int>>& ragged) {
  std::vector<Tensor> members;
  members.reserve(arrays.size());
  for (const nb::handle array : arrays) {
    std::optional<Tensor> member = BorrowNumpy(array);
    if (!member) return std::nullopt;
    members.push_back(*std::move(member));
  }
  return Unlocked([&] { return NestedTensor::FromList(members, ragged); });
}

Tensor PaddedWith(const NestedTensor& self, nb::handle fill) {
  const std::optional<Number> number = NumberOf(fill);
  if (!number) throw nb::type_error("the fill must be a number");
  return Unlocked([&] { return self.ToPadded(*number); });
}

void BindAxis(nb::module_& module) {
  nb::class_<RaggedAxis>(module, "Axis")
      .def_static("from_offsets",
                  [](const Tensor& offsets) {
                    return Unlocked([&] { return RaggedAxis::FromOffsets(Integers(offsets)); });
                  })
      .def_static("from_lengths",
                  [](const Tensor& lengths) {
                    return Unlocked([&] { return RaggedAxis::FromLengths(Integers(lengths)); });
                  })
      .def("has_offsets",
           [](const RaggedAxis& self, const Tensor& offsets) {
             return offsets.rank() == 1 && self.offsets() == Integers(offsets);
           })
      .def("has_lengths_of",
           [](const RaggedAxis& self, const RaggedAxis& other) {
             return self.members() == other.members() && !self.FirstDifference(other);
           })
      .def_prop_ro("members", &RaggedAxis::members)
      .def_prop_ro("total", &RaggedAxis::total)
      .def_prop_ro("max_length", &RaggedAxis::max_length)
      .def_prop_ro("offsets", [](const RaggedAxis& self) {
        return Must(Tensor::Borrow(DType::kInt64, {self.members() + 1}, self.offsets().data(),
                                   std::make_shared<RaggedAxis>(self)));
      });
}

void BindConstructors(nb::class_<NestedTensor>& type) {
  type.def_static("create",
                  [](const Tensor& values, int64_t members, const std::vector<int64_t>& shape,
                     const AxisVector& axes) {
                    return Must(NestedTensor::Create(values, members, {shape.begin(), shape.end()},
                                                     {axes.begin(), axes.end()}));
                  })
      .def_static(
          "from_list",
          [](const std::vector<Tensor>& members, const std::optional<std::vector<int>>& ragged) {
            return Unlocked([&] { return NestedTensor::FromList(members, ragged); });
          })
      .def_static("from_arrays", FromArrays)
      .def_static("from_axis",
                  [](const Tensor& values, const RaggedAxis& axis) {
                    return Must(NestedTensor::FromAxis(values, axis));
                  })
      .def_static(
          "from_lengths",
          [](const Tensor& values, const Tensor& lengths) {
            return Unlocked([&] { return NestedTensor::FromLengths(values, Integers(lengths)); });
          })
      .def_static("from_group_ids",
                  [](const Tensor& values, const Tensor& ids, std::optional<int64_t> members) {
                    return Unlocked(
                        [&] { return NestedTensor::FromGroupIds(values, Integers(ids), members); });
                  })
      .def_static("from_stacked",
                  [](const Tensor& stacked) { return Must(NestedTensor::FromStacked(stacked)); })
      .def_static(
          "from_padded",
          [](const Tensor& padded, const Tensor& lengths) {
            return Unlocked([&] { return NestedTensor::FromPadded(padded, Integers(lengths)); });
          })
      .def_static("concatenate", [](const std::vector<NestedTensor>& parts) {
        return Unlocked([&] { return NestedTensor::Concatenate(parts); });
      });
}

}  // namespace

void BindNested(nb::module_& module) {
  BindAxis(module);
  using Self = const NestedTensor&;
  nb::class_<NestedTensor> type(module, "Nested");
  BindConstructors(type);
  type.def_prop_ro("members", &NestedTensor::members)
      .def_prop_ro("member_shape",
                   [](Self self) {
                     return std::vector(self.member_shape().begin(), self.member_shape().end());
                   })
      .def_prop_ro("axes",
                   [](Self self) {
                     return AxisVector(self.ragged_axes().begin(), self.ragged_axes().end());
                   })
      .def_prop_ro("groups",
                   [](Self self) { return AxisVector(self.groups().begin(), self.groups().end()); })
      .def_prop_ro("values", [](Self self) { return self.values(); })
      .def("offsets", [](Self self) { return Tensor::Of(self.offsets()); })
      .def("shapes", [](Self self) { return Must(self.shapes()); })
      // The elements from the first member's start to the last one's end.
      .def("elements",
           [](Self self) {
             return Must(Must(self.values().Reshape({self.values().size()}))
                             .Rows(self.ElementOffset(0), self.ElementOffset(self.members())));
           })
      .def("member", [](Self self, int64_t index) { return Must(self.Member(index)); })
      .def("range",
           [](Self self, int64_t begin, int64_t end) { return Must(self.Range(begin, end)); })
      .def("take",
           [](Self self, const Tensor& indices) {
             return Unlocked([&] { return self.Take(Integers(indices)); });
           })
      .def("with_groups",
           [](Self self, const AxisVector& levels) { return Must(self.WithGroups(levels)); })
      .def("groups_as_members", [](Self self) { return Must(self.GroupsAsMembers()); })
      .def("to",
           [](Self self, const std::string& name) {
             return Unlocked([&, device = DeviceNamed(name)] { return self.To(device); });
           })
      .def("to_padded", PaddedWith, nb::arg().none())
      .def("__str__", [](Self self) { return ToString(self); });
}

}  // namespace tensorwise::python
