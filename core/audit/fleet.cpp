#include "audit/fleet.hpp"

#include "audit/releases.hpp"
#include "audit/simulated.hpp"
#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "enclave/enclave.hpp"
#include "enclave/wire.hpp"
#include "platform/backend.hpp"
#include "platform/native.hpp"

namespace teems::audit {

struct Fleet::Node final : platform::NativePlatform {
  Node(size_t threads, TaintCounts& counts)
      : NativePlatform(&helper_threads),
        counts(counts),
        helper_threads(threads, [this] { enclave.help(); }),
        simulated(load_simulated(threads)) {}

  std::unique_ptr<crypto::Suite> make_suite(const Config& config) override {
    return with_taint_probe(
        audit::make_suite({static_cast<oblivious::Simd>(config.simd), config.provider}),
        config.params, counts);
  }

  TaintCounts& counts;
  platform::HelperThreads helper_threads;
  Enclave enclave{*this};
  std::unique_ptr<platform::Backend> simulated;  // If there is one, it runs in place of that.
};

template <class Call>
void Fleet::enter(uint32_t server, const Call& call) {
  Status status = Status::ok;
  {
    const Stepping stepping(stepped);
    Node& node = *nodes_[server];
    status = call(node.simulated ? node.simulated->ecalls() : node.enclave);
  }
  require(status == Status::ok, platform::describe(status));
}

Fleet::Fleet(Paths paths, const Params& params, TaintCounts& counts,
             const std::vector<Buffer>& states, const Restore& restore)
    : plan_(make_plan(params)),
      out_(plan_.state_bytes + plan_.folded_bytes + 4 * plan_.max_frame_bytes) {
  for (uint32_t server = 0; server < params.servers; server++) {
    nodes_.push_back(std::make_unique<Node>(params.threads, counts));
    const Config config{
        params, server,  static_cast<uint32_t>(paths.simd), paths.provider, paths.cpu_features(),
        1,      kDoorKey};
    const ConstBytes state = states.empty() ? ConstBytes() : states[server];
    enter(server, [&](Ecalls& enclave) { return enclave.open(config, state); });
    if (restore) restore(*this, server);
    size_t written = 0;
    enter(server, [&](Ecalls& enclave) { return enclave.report({}, out_, written); });
    const Buffer key = received(written);
    keys_.insert(keys_.end(), key.begin(), key.begin() + sizeof(crypto::Key));
  }
  for (uint32_t high = 0; high < params.servers; high++) {
    enter(high, [&](Ecalls& enclave) { return enclave.pin(keys_); });
    for (uint32_t low = 0; low < high; low++) {
      connect(low, high);
      connect(high, low);
      carry(high, low);
      carry(low, high);
    }
  }
  advance_to(Stage::ingest);
  linked_ = true;
}

Fleet::~Fleet() = default;

// The whole buffer, since the host can also read what lies past the length that it was told.
Buffer Fleet::received(size_t written) {
  expect_public(out_);
  tell("size", written);
  return {out_.data(), out_.data() + written};
}

void Fleet::connect(uint32_t server, uint32_t link) {
  enter(server, [&](Ecalls& enclave) { return enclave.reset_link(link, true); });
}

void Fleet::feed(uint32_t server, uint32_t link, ConstBytes frames) {
  size_t consumed = 0;
  const auto feed_up_to = [&](size_t end) {
    size_t more = 0;
    const ConstBytes rest = frames.first(end).subspan(consumed);
    enter(server, [&](Ecalls& enclave) { return enclave.feed(link, rest, more); });
    consumed += more;
  };
  if (!stepped && !frames.empty()) feed_up_to(frames.size() - 1);  // As a network may cut them.
  feed_up_to(frames.size());
  expect_public(frames);
  require(consumed == frames.size(), "an enclave left frames that were due");
}

Buffer Fleet::drain(uint32_t server, uint32_t link) {
  Buffer frames;
  while (true) {
    size_t written = 0;
    enter(server, [&](Ecalls& enclave) { return enclave.drain(link, out_, written); });
    const Buffer more = received(written);
    if (more.empty()) return frames;
    frames.insert(frames.end(), more.begin(), more.end());
  }
}

std::vector<Slice> Fleet::feed_many(uint32_t server, std::vector<Slice> slices, ConstBytes in) {
  const Bytes table = array_bytes(std::span(slices));
  enter(server, [&](Ecalls& enclave) { return enclave.feed_many(table, in); });
  expect_public(table);
  expect_public(in);
  return slices;
}

std::vector<Buffer> Fleet::drain_many(uint32_t server, const std::vector<uint32_t>& links) {
  const size_t room = out_.size() / links.size();
  std::vector<Slice> slices(links.size());
  for (size_t i = 0; i < links.size(); i++) slices[i] = {i * room, room, links[i], Status::ok, 0};
  const Bytes table = array_bytes(std::span(slices));
  enter(server, [&](Ecalls& enclave) { return enclave.drain_many(table, out_); });
  expect_public(table);
  expect_public(out_);
  std::vector<Buffer> frames;
  for (const Slice& slice : slices) {
    tell("size", slice.moved);
    frames.emplace_back(&out_[slice.offset], &out_[slice.offset] + slice.moved);
  }
  return frames;
}

Buffer Fleet::seal(uint32_t server, Sealable what, ConstBytes parcels, uint32_t cursor) {
  size_t written = 0;
  enter(server,
        [&](Ecalls& enclave) { return enclave.seal(what, cursor, parcels, out_, written); });
  expect_public(bytes_of(cursor));
  expect_public(parcels);
  return received(written);
}

void Fleet::close_batch() {
  for (uint32_t server = 0; server < nodes_.size(); server++) {
    enter(server, [](Ecalls& enclave) { return enclave.close_batch(); });
  }
}

void Fleet::expect(Status status, uint32_t server, const std::function<Status(Ecalls&)>& call) {
  enter(server, [&](Ecalls& enclave) {
    require(call(enclave) == status, "an ECALL ended otherwise than the scenario expects");
    return Status::ok;
  });
}

void Fleet::carry(uint32_t sender, uint32_t receiver) {
  feed(receiver, sender, drain(sender, receiver));
}

void Fleet::advance_to(Stage stage) {
  Progress progress{};
  do {
    for (uint32_t server = 0; server < nodes_.size(); server++) {
      enter(server, [this](Ecalls& enclave) {
        const Computing computing(linked_);
        return enclave.work();
      });
      enter(server, [&](Ecalls& enclave) { return enclave.progress(client_link(), progress); });
      expect_public(bytes_of(progress));
    }
    for (uint32_t sender = 0; sender < nodes_.size(); sender++) {
      for (uint32_t receiver = 0; receiver < nodes_.size(); receiver++) {
        if (sender != receiver) carry(sender, receiver);
      }
    }
  } while (progress.stage != stage);
}

}  // namespace teems::audit
