// For ThreadSanitizer: whole epochs on worker threads, and a host that calls from many at once.
#include <atomic>
#include <cstdio>
#include <thread>

#include "../hostile/model.hpp"
#include "platform/helper_threads.hpp"

namespace teems::hostile {
namespace {

// The sanitizer sees a clear cipher's copies, and would see nothing of a library's assembly.
constexpr Rules kThreadRules{
    .toy_curve = true, .clear_cipher = true, .record_nonces = false, .enclave_bytes = 1U << 28U};

// Gives helpers a head start, or a busy machine would leave every task to the caller.
class WaitingHelperCalls final : public HelperCalls {
 public:
  void rouse_helpers(size_t tasks) override {
    helper_threads->rouse_helpers(tasks);
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  void await_helpers() override { helper_threads->await_helpers(); }

  std::unique_ptr<platform::HelperThreads> helper_threads;
};

void run_on_workers(const Params& params) {
  World world(1, kThreadRules);
  WaitingHelperCalls calls;
  Fleet fleet(world, params, {}, &calls);
  // One helper more than the enclaves have room for, and all go to every enclave.
  calls.helper_threads = std::make_unique<platform::HelperThreads>(params.threads + 1, [&] {
    for (const auto& node : fleet.nodes) node->enclave.help();
  });
  require(fleet.start() == Status::ok, "an honest start failed");
  std::vector<Session> sessions = enrol_everyone(fleet);
  const Plan& plan = fleet.node(0).plan;

  std::map<uint32_t, Credential> present;
  std::map<uint32_t, Buffer> bundles;
  std::vector<Buffer> uploads(params.servers);
  for (uint32_t id = 0; id < params.clients; id++) {
    Session& session = sessions[id % params.servers];
    present[id] = session.credentials[id / params.servers];
    const uint32_t to = world.prng.below(id + 1);
    const uint64_t tag = present[to].tag.raw();
    bundles[id] = Bundle(plan)
                      .grant(to, tag, 0, 0, 9)
                      .write(params.token_out, to, tag, bytes_of(id), 4)
                      .plain;
    append(uploads[id % params.servers], session.seal_bundle(bundles[id], 1, id / params.servers));
  }
  for (Session& session : sessions) session.send(uploads[session.node->index]);
  require(fleet.run_to(Stage::release) == Status::ok, "an honest epoch failed");

  EpochModel model(plan, {}, present, bundles);
  for (Session& session : sessions) {
    const std::vector<Mailbox> mailboxes = session.collect();
    require(mailboxes.size() == session.credentials.size(), "a mailbox is missing");
    for (const Mailbox& mailbox : mailboxes) model.check(mailbox);
  }
  calls.helper_threads.reset();
}

// Every link comes twice in each call, which must not put two threads on one client.
void serve_single_clients() {
  World world(1, kThreadRules);
  WaitingHelperCalls calls;
  Fleet fleet(world, {.clients = 700, .servers = 1, .threads = 3, .msg_size = 256}, {}, &calls);
  Node& node = fleet.node(0);
  calls.helper_threads = std::make_unique<platform::HelperThreads>(3, [&] { node.enclave.help(); });
  require(fleet.start() == Status::ok, "an honest start failed");
  std::vector<Session> sessions;
  Batch inputs;
  Batch rooms;
  for (uint32_t id = 0; id < node.plan.params.clients; id++) {
    Session& session = sessions.emplace_back(node, fleet.keys);
    require(session.enrol(kAnyId) == Answer::accepted, "an honest enrolment failed");
    inputs.add(session.link, session.seal_bundle(Bundle(node.plan).plain, 1));
    rooms.add(session.link, Buffer(mailbox_stream_bytes(node.plan, 1)));
    inputs.slices.push_back(inputs.slices.back());
    rooms.slices.push_back(rooms.slices.back());
  }
  for (size_t i = 0; i < 100; i++) {
    node.enclave.reset_link(node.next_link, true);
    inputs.add(node.next_link++, opening_for(node, fleet.keys));
  }
  require(inputs.feed(node) == Status::ok && node.progress().bundles == sessions.size(),
          "a bundle is missing");
  require(!node.drain(node.next_link - 1).empty(), "a handshake was not answered");
  require(fleet.run_to(Stage::release) == Status::ok && rooms.drain(node) == Status::ok,
          "an honest epoch failed");
  for (size_t i = 0; i < sessions.size(); i++) {
    require(sessions[i].open_mailboxes(rooms.moved(2 * i)).size() == 1, "a mailbox is missing");
  }
  calls.helper_threads.reset();
}

void call_from_many_threads() {
  constexpr uint64_t kEpochs = 20;
  World world(1, kThreadRules);
  Fleet fleet(world, {.clients = 600, .servers = 1, .threads = 2, .msg_size = 64, .backlog = 2});
  fleet.start();
  Session session = enrol_everyone(fleet)[0];
  Node& node = fleet.node(0);
  std::vector<Buffer> uploads(kEpochs + 1);
  for (uint64_t epoch = 1; epoch <= kEpochs; epoch++) {
    for (uint32_t id = 0; id < 8; id++) {
      append(uploads[epoch], session.seal_bundle(Bundle(node.plan).plain, epoch, id));
    }
  }

  std::atomic<bool> done{false};
  const auto hammer = [&](uint64_t seed) {
    Prng prng(seed);
    Buffer out(1U << 18U);
    size_t size = 0;
    while (!done) {
      const Progress seen = node.progress();
      require(seen.stage != Stage::aborted, "overlapping calls aborted the enclave");
      if (seen.epoch > kEpochs) done = true;
      uint32_t cursor = 0;
      node.enclave.feed(session.link, uploads[std::min(seen.epoch, kEpochs)], size);
      node.enclave.seal(static_cast<Sealable>(prng.below(3)), cursor, {}, out, size);
      node.enclave.drain(session.link, out, size);
      Slice slice{0, out.size(), session.link, Status::ok, 0};
      node.enclave.drain_many(writable_bytes_of(slice), out);
      node.enclave.reset_link(session.link + 1, prng.one_in(2));
      prng.one_in(4) ? node.enclave.close_batch() : node.enclave.work();
      node.enclave.help();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  };
  std::vector<std::thread> threads;
  for (uint64_t seed = 0; seed < 4; seed++) threads.emplace_back(hammer, seed);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace teems::hostile

// With an argument, also a fleet so large that even the lightest loops are shared.
int main(int argc, char** /*argv*/) {
  for (const teems::Engine& engine : teems::engines()) {
    teems::hostile::run_on_workers({.clients = argc > 1 ? 70000U : 3000U,
                                    .servers = 2,
                                    .threads = 3,
                                    .msg_size = 64,
                                    .engine = engine.number});
  }
  teems::hostile::run_on_workers({.clients = argc > 1 ? 20000U : 1000U,
                                  .servers = 2,
                                  .threads = 3,
                                  .msg_size = 64,
                                  .post_out = 2,
                                  .post_in = 2,
                                  .post_keep = 6,
                                  .follows = 4,
                                  .filter_depth = 2});
  teems::hostile::run_on_workers(teems::hostile::with_tally(
      {.clients = argc > 1 ? 40000U : 1000U, .servers = 2, .threads = 3, .msg_size = 64}, 1, 9, 4));
  teems::hostile::serve_single_clients();
  teems::hostile::call_from_many_threads();
  std::puts("threads: done");
}
