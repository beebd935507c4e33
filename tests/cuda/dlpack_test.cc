// DLPack's rules for streams and for memory. The Python tests prove the layouts against NumPy's.
#include "tensorwise/nested/io/dlpack.h"

#include "tensorwise/cuda/context.h"
#include "tensorwise/nested/io/dlpack_layout.h"
#include "tensorwise/tests/cuda/streams.h"

namespace tensorwise {
namespace {

Ints Downloaded(const Tensor& tensor) { return Elements(Must(tensor.To(Device()))); }

// Another library's view of 0, 1, 2 and so on. Its deleter gives the memory to some other use.
struct Producer {
  Producer(int64_t count, Shape shape, Shape strides = {}, uint64_t byte_offset = 0)
      : memory(Must(Iota({count}).To(TestDevice()))),
        shape(std::move(shape)),
        strides(std::move(strides)) {
    managed.array = {.data = memory.mutable_data(),
                     .device_kind = dlpack::kCuda,
                     .rank = static_cast<int32_t>(this->shape.size()),
                     .bits = 64,
                     .lanes = 1,
                     .shape = this->shape.data(),
                     .strides = this->strides.empty() ? nullptr : this->strides.data(),
                     .byte_offset = byte_offset};
  }
  ~Producer() {
    ReleasePooledMemory();
    EXPECT_EQ(deletions, 1);
  }

  absl::StatusOr<Tensor> Import() {
    return FromDLPack(reinterpret_cast<DLManagedTensorVersioned*>(&managed));
  }

  static void Delete(dlpack::Versioned* self) {
    auto& producer = *static_cast<Producer*>(self->context);
    ++producer.deletions;
    const CudaStreamScope scope(producer.stream.handle());
    const Tensor other = Iota(producer.memory.shape(), -1000);
    const Accelerator& gpu = *TestDevice().accelerator();
    EXPECT_TRUE(gpu.Upload(producer.memory.mutable_data(), other.data(), other.byte_size()).ok());
  }

  CallerStream stream;
  Tensor memory;
  Shape shape;
  Shape strides;
  dlpack::Versioned managed = {.major = 1, .context = this, .deleter = Delete};
  int deletions = 0;
};

TEST(DLPackTest, TheProducersMemoryOutlastsOurQueuedWork) {
  const CallerStream own;
  for (void* stream : {own.handle(), static_cast<void*>(nullptr)}) {
    Producer producer(3, {3});
    std::optional<Tensor> x = Must(producer.Import());
    EXPECT_EQ(x->data(), producer.memory.data());
    std::optional<CudaStreamScope> scope(stream);
    EXPECT_EQ(Must(DLPackStream(0)), stream != nullptr ? stream : CU_STREAM_LEGACY);
    const Tensor queued = Must(x->Clone());
    scope.reset();
    x.reset();
    scope.emplace(stream);
    EXPECT_EQ(Downloaded(queued), (Ints{0, 1, 2}));
  }
}

// Queues a copy of which the library knows nothing.
void CopyAsConsumer(const Tensor& to, const dlpack::Versioned& from, void* stream) {
  const auto& gpu = *static_cast<const cuda::Context*>(TestDevice().accelerator());
  const absl::Status copied = gpu.WhileCurrent([&]() -> absl::Status {
    TW_CUDA(gpu.driver(), cuMemcpyDtoDAsync, cuda::AddressOf(to.data()),
            cuda::AddressOf(from.array.data), to.byte_size(), static_cast<CUstream>(stream));
    return absl::OkStatus();
  });
  EXPECT_TRUE(copied.ok());
}

TEST(DLPackTest, TheConsumerWaitsForTheValuesAndTheMemoryForTheConsumer) {
  const CallerStream ours;
  const CallerStream own;
  for (void* theirs : {own.handle(), static_cast<void*>(nullptr)}) {
    const Tensor copy = Must(Iota({3}, 7).To(TestDevice()));
    const auto copied = [&] {
      const CudaStreamScope scope(theirs);
      return Downloaded(copy);
    };
    std::optional<CudaStreamScope> scope(ours.handle());
    std::optional<Tensor> queued = Must(Must(Iota({3}).To(TestDevice())).Clone());
    // The stream that wrote the values need not be the current one.
    if (theirs != nullptr) scope.reset();
    auto* managed = reinterpret_cast<dlpack::Versioned*>(Must(ToDLPack(*queued, theirs)));
    queued.reset();
    EXPECT_EQ(managed->array.device_kind, dlpack::kCuda);
    CopyAsConsumer(copy, *managed, theirs);
    EXPECT_EQ(copied(), (Ints{0, 1, 2}));

    CopyAsConsumer(copy, *managed, theirs);
    managed->deleter(managed);
    EXPECT_EQ(copied(), (Ints{0, 1, 2}));
  }
}

TEST(DLPackTest, OtherLayoutsAreCopiedOnTheGpu) {
  EXPECT_EQ(Downloaded(Must(Producer(6, {3, 2}, {-1, 3}, 16).Import())), (Ints{2, 5, 1, 4, 0, 3}));
  EXPECT_EQ(Downloaded(Must(Producer(3, {2}, {}, 7).Import())), (Ints{256, 512}));
  ExpectRefusals({{Producer(6, {2}, {kHuge}).Import(), "are not on cuda:0"}});
}

}  // namespace
}  // namespace tensorwise
