// The ADL queries as a careful C++ programmer would write them: one loop over events that leaves
// each as early as it can, and works out a particle's four-vector once.

#include "tensorwise/bench/baselines/queries.h"

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "tensorwise/bench/baselines/kernels.h"

namespace tensorwise::bench::TENSORWISE_BENCH_ISA {
namespace {

constexpr float kPi = 3.14159265F;

uint64_t Bin(float value, float low, float high) {
  const float place = fmaxf((value - low) * (kBins / (high - low)) + 1, 0);
  const auto bin = static_cast<uint64_t>(static_cast<int64_t>(place));
  return bin < kCounts ? bin : kCounts - 1;
}

struct FourVector {
  float x, y, z, energy;

  FourVector operator+(const FourVector& other) const {
    return {x + other.x, y + other.y, z + other.z, energy + other.energy};
  }
  float SquaredMass() const { return energy * energy - x * x - y * y - z * z; }
  float Mass() const { return sqrtf(fmaxf(SquaredMass(), 0)); }
};

FourVector FourVectorOf(const Particles& particles, int64_t i) {
  const float pt = particles.pt[i];
  const float phi = particles.phi[i];
  const float mass = particles.mass[i];
  // The C library's sinhf is several times slower than its expf.
  const float growth = expf(particles.eta[i]);
  const float z = pt * (growth - 1 / growth) / 2;
  return {pt * cosf(phi), pt * sinf(phi), z, sqrtf(pt * pt + z * z + mass * mass)};
}

int64_t Count(const Particles& particles, int64_t event) {
  return particles.offsets[event + 1] - particles.offsets[event];
}

void MissingEnergy(const EventBatch& events, int64_t begin, int64_t end,
                   int64_t* __restrict counts) {
  for (int64_t e = begin; e < end; ++e) ++counts[Bin(events.met_pt[e], 0, 2000)];
}

void AllJets(const EventBatch& events, int64_t begin, int64_t end, int64_t* __restrict counts) {
  const Particles& jets = events.jets;
  for (int64_t i = jets.offsets[begin]; i < jets.offsets[end]; ++i) {
    ++counts[Bin(jets.pt[i], 15, 60)];
  }
}

void CentralJets(const EventBatch& events, int64_t begin, int64_t end, int64_t* __restrict counts) {
  const Particles& jets = events.jets;
  for (int64_t i = jets.offsets[begin]; i < jets.offsets[end]; ++i) {
    counts[Bin(jets.pt[i], 15, 60)] += fabsf(jets.eta[i]) < 1;
  }
}

void TwoHardJets(const EventBatch& events, int64_t begin, int64_t end, int64_t* __restrict counts) {
  const Particles& jets = events.jets;
  for (int64_t e = begin; e < end; ++e) {
    if (Count(jets, e) < 2) continue;
    int hard = 0;
    for (int64_t i = jets.offsets[e]; i < jets.offsets[e + 1] && hard < 2; ++i) {
      hard += jets.pt[i] > 40;
    }
    if (hard == 2) ++counts[Bin(events.met_pt[e], 0, 2000)];
  }
}

bool HasPairNearZ(const Particles& muons, int64_t first, int64_t n) {
  FourVector vectors[kMostParticles];
  for (int64_t j = 0; j < n; ++j) {
    vectors[j] = FourVectorOf(muons, first + j);
    for (int64_t i = 0; i < j; ++i) {
      if (muons.charge[first + i] == muons.charge[first + j]) continue;
      const float squared_mass = (vectors[i] + vectors[j]).SquaredMass();
      if (squared_mass > 60 * 60 && squared_mass < 120 * 120) return true;
    }
  }
  return false;
}

void MuonPairs(const EventBatch& events, int64_t begin, int64_t end, int64_t* __restrict counts) {
  for (int64_t e = begin; e < end; ++e) {
    const int64_t n = Count(events.muons, e);
    if (n >= 2 && HasPairNearZ(events.muons, events.muons.offsets[e], n)) {
      ++counts[Bin(events.met_pt[e], 0, 2000)];
    }
  }
}

void Trijets(const EventBatch& events, int64_t begin, int64_t end, int64_t* __restrict counts) {
  const Particles& jets = events.jets;
  FourVector vectors[kMostParticles];
  for (int64_t e = begin; e < end; ++e) {
    const int64_t n = Count(jets, e);
    if (n < 3) continue;
    for (int64_t i = 0; i < n; ++i) vectors[i] = FourVectorOf(jets, jets.offsets[e] + i);

    float least = FLT_MAX;
    int64_t a = 0, b = 1, c = 2;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j) {
        const FourVector pair = vectors[i] + vectors[j];
        for (int64_t k = j + 1; k < n; ++k) {
          const float distance = fabsf((pair + vectors[k]).Mass() - 172.5F);
          if (distance >= least) continue;
          least = distance;
          a = i, b = j, c = k;
        }
      }
    }
    const FourVector best = vectors[a] + vectors[b] + vectors[c];
    const float* btag = jets.btag + jets.offsets[e];
    ++counts[Bin(sqrtf(best.x * best.x + best.y * best.y), 15, 40)];
    ++counts[kCounts + Bin(fmaxf(btag[a], fmaxf(btag[b], btag[c])), 0, 1)];
  }
}

bool IsNearLepton(float eta, float phi, const Particles& leptons, int64_t event) {
  for (int64_t i = leptons.offsets[event]; i < leptons.offsets[event + 1]; ++i) {
    if (leptons.pt[i] <= 10) continue;
    const float along = eta - leptons.eta[i];
    const float turn = fabsf(phi - leptons.phi[i]);
    const float around = fminf(turn, 2 * kPi - turn);
    if (along * along + around * around < 0.4F * 0.4F) return true;
  }
  return false;
}

void IsolatedJets(const EventBatch& events, int64_t begin, int64_t end,
                  int64_t* __restrict counts) {
  const Particles& jets = events.jets;
  for (int64_t e = begin; e < end; ++e) {
    float sum = 0;
    for (int64_t i = jets.offsets[e]; i < jets.offsets[e + 1]; ++i) {
      if (jets.pt[i] > 30 && !IsNearLepton(jets.eta[i], jets.phi[i], events.muons, e) &&
          !IsNearLepton(jets.eta[i], jets.phi[i], events.electrons, e)) {
        sum += jets.pt[i];
      }
    }
    if (sum > 0) ++counts[Bin(sum, 15, 200)];
  }
}

struct Lepton {
  FourVector vector;
  float pt, phi;
  // Opposite for a particle and its antiparticle.
  int32_t kind;
};

// The hardest lepton outside the pair whose mass is nearest the Z's, or null if there is no pair.
const Lepton* ThirdLepton(const Lepton* leptons, int64_t n) {
  float least = FLT_MAX;
  int64_t a = -1, b = -1;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = i + 1; j < n; ++j) {
      if (leptons[i].kind != -leptons[j].kind) continue;
      const float distance = fabsf((leptons[i].vector + leptons[j].vector).Mass() - 91.2F);
      if (distance >= least) continue;
      least = distance;
      a = i, b = j;
    }
  }
  if (a < 0) return nullptr;
  const Lepton* hardest = nullptr;
  for (int64_t i = 0; i < n; ++i) {
    if (i != a && i != b && (hardest == nullptr || leptons[i].pt > hardest->pt)) {
      hardest = &leptons[i];
    }
  }
  return hardest;
}

void ThreeLeptons(const EventBatch& events, int64_t begin, int64_t end,
                  int64_t* __restrict counts) {
  Lepton leptons[2 * kMostParticles];
  for (int64_t e = begin; e < end; ++e) {
    if (Count(events.muons, e) + Count(events.electrons, e) < 3) continue;
    int64_t n = 0;
    const auto gather = [&](const Particles& from, int32_t flavour) {
      for (int64_t i = from.offsets[e]; i < from.offsets[e + 1]; ++i) {
        leptons[n++] = {FourVectorOf(from, i), from.pt[i], from.phi[i], flavour * from.charge[i]};
      }
    };
    gather(events.muons, 13);
    gather(events.electrons, 11);
    const Lepton* third = ThirdLepton(leptons, n);
    if (third == nullptr) continue;
    const float opening = 1 - cosf(events.met_phi[e] - third->phi);
    ++counts[Bin(sqrtf(2 * third->pt * events.met_pt[e] * opening), 15, 250)];
  }
}

}  // namespace

const QueryKernels kQueryKernels = {{MissingEnergy, AllJets, CentralJets, TwoHardJets, MuonPairs,
                                     Trijets, IsolatedJets, ThreeLeptons}};

}  // namespace tensorwise::bench::TENSORWISE_BENCH_ISA
