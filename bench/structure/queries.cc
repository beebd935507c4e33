#include "tensorwise/bench/structure/queries.h"

namespace tensorwise::bench {

// They take the steps that the hand-written loops take, so that a race compares like with like.
std::vector<Query> Queries() {
  const std::string kinematics = R"(
momentum = lambda pt, eta, phi: pt[:, None] * stack([cos(phi), sin(phi), sinh(eta)], 1)
energy = lambda p, mass: sqrt(sum(p * p, 1) + mass * mass)
invariant_mass = lambda p, e: sqrt(maximum(e * e - sum(p * p, 1), 0)))";

  return {
      // The missing transverse energy (MET) of all events.
      {1, "batch_histogram(MET_pt, 100, 0, 2000)"},
      // The transverse momentum (pt) of all jets.
      {2, "batch_histogram(Jet_pt, 100, 15, 60)"},
      // The pt of the central jets.
      {3, R"(
central = abs(Jet_eta) < 1
batch_histogram(Jet_pt[central], 100, 15, 60)
)"},
      // The MET of events with two hard jets.
      {4, R"(
keep(count_nonzero(Jet_pt > 40) > 1)
batch_histogram(MET_pt, 100, 0, 2000)
)"},
      // The MET of events where two muons of opposite charges have a mass from 60 to 120.
      {5, kinematics + R"(
keep(len(Muon_pt) > 1)
p = momentum(Muon_pt, Muon_eta, Muon_phi)
e = energy(p, Muon_mass)
a, b = combinations(len(p), 2)
neutral = Muon_charge[a] + Muon_charge[b] == 0
keep(any(neutral & (abs(invariant_mass(p[a] + p[b], e[a] + e[b]) - 90) < 30)))
batch_histogram(MET_pt, 100, 0, 2000)
)"},
      // The pt and the highest b-tag of the three jets whose mass is nearest the top quark's.
      {6, kinematics + R"(
keep(len(Jet_pt) > 2)
p = momentum(Jet_pt, Jet_eta, Jet_phi)
e = energy(p, Jet_mass)
a, b, c = combinations(len(p), 3)
top = argmin(abs(invariant_mass(p[a] + p[b] + p[c], e[a] + e[b] + e[c]) - 172.5))
total = p[a[top]] + p[b[top]] + p[c[top]]
tag = maximum(maximum(Jet_btag[a[top]], Jet_btag[b[top]]), Jet_btag[c[top]])
batch_histogram(norm(total[:2]), 100, 15, 40), batch_histogram(tag, 100, 0, 1)
)"},
      // The summed pt of the hard jets that have no hard lepton within 0.4 of them.
      {7, R"(
angle = lambda turn: minimum(abs(turn), 2 * pi - abs(turn))
apart = lambda eta, phi: (Jet_eta[:, None] - eta)**2 + angle(Jet_phi[:, None] - phi)**2 >= 0.4**2
clear_of = lambda pt, eta, phi: all((pt <= 10) | apart(eta, phi), 1)
isolated = clear_of(Muon_pt, Muon_eta, Muon_phi) & clear_of(Electron_pt, Electron_eta, Electron_phi)
total = sum(Jet_pt[(Jet_pt > 30) & isolated])
keep(total > 0)
batch_histogram(total, 100, 15, 200)
)"},
      // The transverse mass of the MET and the hardest lepton outside the pair most like a Z boson.
      // A muon's charge counts double, so that only a pair of one flavour can add up to 0.
      {8, kinematics + R"(
keep(len(Muon_pt) + len(Electron_pt) > 2)
leptons = lambda muons, electrons: concatenate([muons, electrons])
charge = leptons(2 * Muon_charge, Electron_charge)
a, b = combinations(len(charge), 2)
neutral = charge[a] + charge[b] == 0
keep(any(neutral))
pt = leptons(Muon_pt, Electron_pt)
phi = leptons(Muon_phi, Electron_phi)
p = momentum(pt, leptons(Muon_eta, Electron_eta), phi)
e = energy(p, leptons(Muon_mass, Electron_mass))
z = argmin(where(neutral, abs(invariant_mass(p[a] + p[b], e[a] + e[b]) - 91.2), inf))
place = arange(len(pt))
third = argmax(where((place == a[z]) | (place == b[z]), -1, pt))
batch_histogram(2 * sqrt(pt[third] * MET_pt) * abs(sin((MET_phi - phi[third]) / 2)), 100, 15, 250)
)"},
  };
}

}  // namespace tensorwise::bench
