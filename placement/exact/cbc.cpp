#include "placement/exact/cbc.hpp"

#include <CbcEventHandler.hpp>
#include <CbcHeuristicDiveCoefficient.hpp>
#include <CbcHeuristicRINS.hpp>
#include <CbcModel.hpp>
#include <CglGomory.hpp>
#include <CglKnapsackCover.hpp>
#include <ClpSolve.hpp>
#include <CoinPackedMatrix.hpp>
#include <OsiClpSolverInterface.hpp>

namespace sakia::impl::placement {
namespace {

/// The solver's tolerances are absolute, so costs are scaled to make the cutoff this much.
constexpr double scaled_cutoff = 1e7;
constexpr double least_gain = scaled_cutoff * 1e-10;

class Reporter : public CbcEventHandler {
 public:
  Reporter(const Findings& findings, double scale, double constant)
      : findings_{&findings}, scale_{scale}, constant_{constant} {}

  [[nodiscard]] CbcEventHandler* clone() const override { return new Reporter{*this}; }

  CbcAction event(CbcEvent which) override {
    // Heuristics solve parts of the problem with copies of this handler.
    if (model_->parentModel() == nullptr) report(*model_, which == node);
    return noAction;
  }

  void report(const CbcModel& model, bool has_bound) {
    if (has_bound) report_bound(model.getBestPossibleObjValue());
    if (model.bestSolution() == nullptr || model.getMinimizationObjValue() >= best_) return;
    best_ = model.getMinimizationObjValue();
    findings_->on_solution({model.bestSolution(), static_cast<std::size_t>(model.getNumCols())});
  }

  void report_bound(double scaled) {
    if (scaled <= bound_ || scaled > scaled_cutoff) return;
    bound_ = scaled;
    findings_->on_bound(scaled / scale_ + constant_);
  }

 private:
  const Findings* findings_;
  double scale_;
  double constant_;
  double best_ = endless;
  double bound_ = 0;
};

void load(OsiClpSolverInterface& solver, const Program& program, double scale) {
  const auto rows = static_cast<int>(program.lower.size());
  const auto columns = static_cast<int>(program.costs.size());
  const CoinPackedMatrix matrix{false,
                                columns,
                                rows,
                                program.starts.back(),
                                program.factors.data(),
                                program.columns.data(),
                                program.starts.data(),
                                nullptr};
  std::vector<double> costs;
  std::vector<double> lower;
  for (const double cost : program.costs) costs.push_back(cost * scale);
  for (const double bound : program.lower) lower.push_back(std::max(bound, -COIN_DBL_MAX));
  const std::vector<double> ones(columns, 1);
  solver.loadProblem(matrix, nullptr, ones.data(), costs.data(), lower.data(),
                     program.upper.data());
  for (const Program::Decision& decision : program.decisions) solver.setInteger(decision.column);
}

}  // namespace

bool solve_with_cbc(const Program& program, double cutoff, const Findings& findings) {
  if (program.costs.empty() || cutoff - program.constant <= 1e-12 * cutoff) return true;
  const double scale = scaled_cutoff / (cutoff - program.constant);
  Reporter reporter{findings, scale, program.constant};

  OsiClpSolverInterface solver;
  solver.messageHandler()->setLogLevel(0);
  load(solver, program, scale);
  ClpSolve method;
  method.setSolveType(ClpSolve::useDual);
  solver.setSolveOptions(method);
  solver.initialSolve();
  if (!solver.isProvenOptimal()) return false;
  if (solver.getObjValue() >= scaled_cutoff - least_gain) return true;
  reporter.report_bound(solver.getObjValue());

  CbcModel model{solver};
  model.setLogLevel(0);
  model.setCutoff(scaled_cutoff - least_gain);
  model.setCutoffIncrement(least_gain);
  model.setIntegerTolerance(1e-9);
  CglKnapsackCover covers;
  CglGomory gomory;
  model.addCutGenerator(&covers, -1, "covers");
  model.addCutGenerator(&gomory, -99, "Gomory");
  CbcHeuristicDiveCoefficient dive{model};
  CbcHeuristicRINS neighbourhood{model};
  model.addHeuristic(&dive);
  model.addHeuristic(&neighbourhood);
  model.passInEventHandler(&reporter);
  model.branchAndBound();
  reporter.report(model, false);
  return model.isProvenOptimal() || model.isProvenInfeasible();
}

}  // namespace sakia::impl::placement
