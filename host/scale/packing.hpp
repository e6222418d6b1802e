// Fitting bundles onto hosts, in the order in which Ray does.
#pragma once

#include "scale/load.hpp"

namespace clusterhost::scale {

/// What is free on one host, by dimension. Amounts are whole ten-thousandths, as inside Ray, so ten
/// bundles of 0.1 fill exactly 1.
using Room = std::vector<double>;
/// The dimensions that a bundle takes, with the amounts.
using Needs = std::vector<std::pair<std::size_t, double>>;

bool fits(const Needs& needs, const Room& room);
void take(Room& room, const Needs& needs, long count);

/// Numbers what the demand asks for. Label rules are a dimension too, of which a host has all or
/// none.
class Dimensions {
 public:
  explicit Dimensions(const Load& load);

  std::size_t size() const { return resources_.size() + rules_.size(); }
  std::optional<std::size_t> find(const std::string& resource) const;
  Needs needs(const Demand& demand) const;
  Room room(const Resources& amounts, const sdk::Tags& labels) const;
  static double scaled(double amount);

 private:
  std::map<std::string, std::size_t> resources_;
  std::map<std::vector<LabelRule>, std::size_t> rules_;
  Room implicit_;
};

/// Bundles that have no place yet, the most complex and largest first. Equal ones are counted, so
/// the work depends on the number of shapes and not on the number of bundles.
class Backlog {
 public:
  struct Shape {
    const Demand* demand;
    Needs needs;
    long left;
  };

  /// The demands must outlive this.
  Backlog(const Dimensions& dimensions, std::initializer_list<const Demands*> lists);

  const std::vector<Shape>& shapes() const { return shapes_; }
  bool empty() const { return open_ == 0; }
  /// Whether a bundle that is left takes some of this dimension.
  bool wants(std::size_t dimension) const { return wanted_[dimension] > 0; }

  /// Puts all that fits into `room`. False if nothing does.
  bool place(Room& room);
  /// The same, but the bundles stay in the backlog.
  bool try_out(Room& room) const;

 private:
  template <class OnTaken>
  bool fill(Room& room, const OnTaken& on_taken) const;
  void summarize(std::size_t block);

  std::vector<Shape> shapes_;
  /// What every open shape of a block needs at least, to pass over blocks of which none can fit.
  std::vector<std::optional<Needs>> floors_;
  std::vector<std::size_t> wanted_;
  std::size_t open_ = 0;
};

}  // namespace clusterhost::scale
