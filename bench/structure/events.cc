#include "tensorwise/bench/structure/events.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <map>
#include <numbers>
#include <random>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "fmt/format.h"
#include "rapidjson/reader.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {
namespace {

constexpr int64_t kGeneratedEvents = 1'000;

constexpr std::array<std::string_view, 3> kParticleKinds = {"Jet", "Muon", "Electron"};

// The names of the columns of one kind of particle.
std::vector<std::string> ColumnsOf(std::string_view kind) {
  std::vector<std::string> names;
  for (const char* field : {"pt", "eta", "phi", "mass", kind == "Jet" ? "btag" : "charge"}) {
    names.push_back(fmt::format("{}_{}", kind, field));
  }
  return names;
}

// Events before they are repeated.
struct EventSample {
  std::map<std::string, std::vector<double>> columns;
  // By kind of particle.
  std::map<std::string_view, std::vector<int64_t>> lengths;
};

// The values in each field of one record, with NaN for any that is not a number.
struct EventRecord : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, EventRecord> {
  std::map<std::string, std::vector<double>> fields;
  std::vector<double>* field = nullptr;
  int open_objects = 0;

  bool Add(double value) const {
    if (field != nullptr) field->push_back(value);
    return field != nullptr;
  }
  bool Default() const { return Add(std::nan("")); }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) const {
    double number = 0;
    return absl::SimpleAtod({text, size}, &number) && Add(number);
  }
  bool StartObject() { return ++open_objects == 1 || Default(); }
  bool EndObject(size_t /*size*/) { return open_objects-- > 0; }
  bool StartArray() const { return field != nullptr; }
  static bool EndArray(size_t /*size*/) { return true; }
  bool Key(const char* text, size_t size, bool /*copy*/) {
    if (open_objects == 1) field = &fields[{text, size}];
    return true;
  }
};

void AddRecord(const std::string& line, EventSample& sample) {
  EventRecord record;
  rapidjson::StringStream text(line.c_str());
  constexpr unsigned kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseIterativeFlag;
  if (rapidjson::Reader().Parse<kFlags>(text, record).IsError()) {
    throw std::runtime_error("not a record");
  }
  const auto count = [&](const std::string& name) {
    if (!record.fields.contains(name)) throw std::runtime_error("there is no field " + name);
    return std::ssize(record.fields[name]);
  };
  const auto add = [&](const std::string& name, int64_t wanted) {
    if (count(name) != wanted) {
      throw std::runtime_error(fmt::format("{} has {} values, not {}", name, count(name), wanted));
    }
    for (double number : record.fields[name]) {
      if (std::isnan(number))
        throw std::runtime_error(name + " holds something other than numbers");
      sample.columns[name].push_back(number);
    }
  };
  for (const char* name : {"MET_pt", "MET_phi"}) add(name, 1);
  for (std::string_view kind : kParticleKinds) {
    const std::vector<std::string> names = ColumnsOf(kind);
    const int64_t particles = count(names[0]);
    if (particles > kMostParticles) {
      throw std::runtime_error(fmt::format("{} has over {} values", names[0], kMostParticles));
    }
    for (const std::string& name : names) add(name, particles);
    sample.lengths[kind].push_back(particles);
  }
}

EventSample ReadSample(const std::string& file) {
  std::ifstream stream(file);
  if (!stream) throw std::runtime_error(fmt::format("cannot open {}", file));
  EventSample sample;
  int64_t events = 0;
  std::string line;
  for (int64_t number = 1; events < kEvents && std::getline(stream, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      AddRecord(line, sample);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("{}:{}: {}", file, number, error.what()));
    }
    ++events;
  }
  if (events == 0) throw std::runtime_error(fmt::format("{} has no events", file));
  return sample;
}

// The distributions are fitted to the CMS experiment's single-muon events of 2012, which have 1.7
// jets, 1.3 muons and 0.2 electrons on average. The columns are independent of each other.
EventSample GenerateSample() {
  std::mt19937_64 random(4);
  const auto draw = [&](auto distribution) { return distribution(random); };
  const auto uniform = [&](double low, double high) {
    return draw(std::uniform_real_distribution(low, high));
  };
  const auto sign = [&] { return uniform(0, 1) < 0.5 ? -1.0 : 1.0; };

  EventSample sample;
  const auto add_particles = [&](std::string_view kind, int64_t count, auto make) {
    count = std::min<int64_t>(count, kMostParticles);
    sample.lengths[kind].push_back(count);
    const std::vector<std::string> names = ColumnsOf(kind);
    for (int64_t particle = 0; particle < count; ++particle) {
      const std::array<double, 5> fields = make();
      for (size_t i = 0; i < names.size(); ++i) sample.columns[names[i]].push_back(fields[i]);
    }
  };
  constexpr double kHalfTurn = std::numbers::pi;
  for (int64_t event = 0; event < kGeneratedEvents; ++event) {
    sample.columns["MET_pt"].push_back(draw(std::weibull_distribution(1.8, 32.0)));
    sample.columns["MET_phi"].push_back(uniform(-kHalfTurn, kHalfTurn));
    add_particles("Jet", draw(std::negative_binomial_distribution(2, 0.54)), [&] {
      return std::array{15 + draw(std::weibull_distribution(0.7, 16.0)),
                        draw(std::normal_distribution(0.0, 2.0)), uniform(-kHalfTurn, kHalfTurn),
                        draw(std::lognormal_distribution(1.75, 0.5)),
                        uniform(0, 1) < 0.25 ? -10 : uniform(0, 1)};
    });
    add_particles("Muon", 1 + draw(std::negative_binomial_distribution(1, 0.75)), [&] {
      return std::array{3 + draw(std::weibull_distribution(1.6, 30.0)), uniform(-2.3, 2.3),
                        uniform(-kHalfTurn, kHalfTurn), 0.10566, sign()};
    });
    add_particles("Electron", draw(std::poisson_distribution(0.2)), [&] {
      return std::array{5 + draw(std::weibull_distribution(0.7, 9.0)), uniform(-2.3, 2.3),
                        uniform(-kHalfTurn, kHalfTurn), 0.00051, sign()};
    });
  }
  return sample;
}

template <typename To, typename From>
void FillByRepeating(absl::Span<To> to, const std::vector<From>& from) {
  for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<To>(from[i % from.size()]);
}

Tensor RepeatedColumn(EventSample& sample, const std::string& name, int64_t size) {
  const bool whole = name.ends_with("charge");
  Tensor values = Must(Tensor::Allocate(whole ? DType::kInt32 : DType::kFloat32, {size}));
  if (whole) {
    FillByRepeating(values.mutable_elements<int32_t>(), sample.columns[name]);
  } else {
    FillByRepeating(values.mutable_elements<float>(), sample.columns[name]);
  }
  return values;
}

}  // namespace

NamedValues MakeEvents(const std::string& file) {
  EventSample sample = file.empty() ? GenerateSample() : ReadSample(file);
  NamedValues events;
  for (const char* name : {"MET_pt", "MET_phi"}) {
    events.push_back(
        {name, Must(NestedTensor::FromStacked(RepeatedColumn(sample, name, kEvents)))});
  }
  for (std::string_view kind : kParticleKinds) {
    std::vector<int64_t> lengths(kEvents);
    FillByRepeating(absl::MakeSpan(lengths), sample.lengths[kind]);
    // Every engine gets one array of offsets for a kind of particle, as the experiment's files
    // have.
    const RaggedAxis axis = Must(RaggedAxis::FromLengths(lengths));
    for (const std::string& name : ColumnsOf(kind)) {
      events.push_back(
          {name, Must(NestedTensor::FromAxis(RepeatedColumn(sample, name, axis.total()), axis))});
    }
  }
  return events;
}

std::string DescribeEvents(const std::string& file) {
  if (!file.empty()) return fmt::format("The events are those of {}, repeated.", file);
  return fmt::format("The events are {} generated ones, repeated; --events names real ones.",
                     kGeneratedEvents);
}

EventBatch BatchOf(const NamedValues& events) {
  const auto floats = [&](std::string_view name) {
    return Find(events, name).values().elements<float>().data();
  };
  const auto particles = [&](std::string_view kind) {
    const std::vector<std::string> names = ColumnsOf(kind);
    return Particles{.offsets = OffsetsOf(Find(events, names[0])),
                     .pt = floats(names[0]),
                     .eta = floats(names[1]),
                     .phi = floats(names[2]),
                     .mass = floats(names[3]),
                     .btag = floats(names[4]),
                     .charge = Find(events, names[4]).values().elements<int32_t>().data()};
  };
  return {floats("MET_pt"), floats("MET_phi"), particles("Jet"), particles("Muon"),
          particles("Electron")};
}

}  // namespace tensorwise::bench
