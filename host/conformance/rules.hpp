// Each returns if the provider keeps the rule, and throws Error or Skipped. suite.cpp states the
// rules, and orders them so that each finds what it needs.
#pragma once

#include "conformance/trial.hpp"

namespace clusterhost::conformance::rule {

// setup_rules.cpp: before any node is launched.
void open(Trial& trial);
void describe(Trial& trial);
void unknown_method(Trial& trial);
void validate(Trial& trial);
void first_list(Trial& trial);
void unknown_fields(Trial& trial);
void node_types(Trial& trial);
void doctor(Trial& trial);
void prepare(Trial& trial);
void machine_types(Trial& trial);
void offers(Trial& trial);
void configure(Trial& trial);
void task_offers(Trial& trial);
void preview(Trial& trial);

// node_rules.cpp: a node's life.
void launch(Trial& trial);
void tags_at_launch(Trial& trial);
void boot(Trial& trial);
void groups(Trial& trial);
void prices(Trial& trial);
void find(Trial& trial);
void filter(Trial& trial);
void similar_names(Trial& trial);
void second_process(Trial& trial);
void discover(Trial& trial);
void launch_token(Trial& trial);
void set_tags(Trial& trial);
void set_tags_unknown(Trial& trial);
void self_setup(Trial& trial);
void cancellation(Trial& trial);
void rounds(Trial& trial);
void stop(Trial& trial);
void terminate_unknown(Trial& trial);
void bystanders(Trial& trial);
void terminate(Trial& trial);
void terminate_again(Trial& trial);
void cleanup(Trial& trial);

// access_rules.cpp: reaching nodes.
void addresses(Trial& trial);
void address_lookup(Trial& trial);
void connect(Trial& trial);
void daemons(Trial& trial);
void public_keys(Trial& trial);
void authorize(Trial& trial);
void processes(Trial& trial);

}  // namespace clusterhost::conformance::rule
