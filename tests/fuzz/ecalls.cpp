// Reads the input as a host's program: single ECALLs in any order, between honest stretches that
// take the fleet to where those calls matter.
#include "input.hpp"

namespace teems::hostile {
namespace {

constexpr size_t kMostMoves = 48;

class Host {
 public:
  explicit Host(Input& input) : input_(input), params_(input.small_params()) {
    if (input.below(8) != 7) restart();
  }

  void move() {
    constexpr std::array kMoves{
        &Host::epoch,   &Host::step,      &Host::join,       &Host::upload,     &Host::upload,
        &Host::restart, &Host::reopen,    &Host::feed,       &Host::drain,      &Host::carry,
        &Host::reset,   &Host::seal,      &Host::pin,        &Host::advance,    &Host::inquire,
        &Host::fold,    &Host::feed_many, &Host::drain_many, &Host::checkpoint, &Host::restore};
    (this->*kMoves[input_.below(kMoves.size())])();
  }

  void finish() { world_.check_nonces(); }

 private:
  struct Known {
    Credential credential{};
    Token granted{};  // The last that this client was given to pass on.
  };

  Node& any_node() { return fleet_->node(input_.below(params_.servers)); }
  uint32_t any_client() { return input_.below(params_.clients); }
  uint32_t any_link() {
    const uint32_t link = input_.below(16);
    return link == 15 ? input_.value<uint32_t>() : link;
  }
  Buffer& any_pocket() { return pockets_[input_.below(pockets_.size())]; }
  Buffer damaged(Buffer bytes) {
    input_.damage(bytes);
    return {bytes.begin(), bytes.end()};
  }
  Buffer room() { return Buffer(input_.below(4) == 0 ? 32768 : input_.below(2048)); }
  void keep(Buffer out, size_t written) {
    require(written <= out.size(), "the enclave claims to have written past the buffer");
    out.resize(written);
    any_pocket() = std::move(out);
  }

  void step() { fleet_->step(); }

  void epoch() {
    if (fleet_->run_to(Stage::release) != Status::ok) return;
    for (Session& session : sessions_) {
      for (const Mailbox& mailbox : session.collect()) {
        known_.at(mailbox.client).granted = load<Notice>(mailbox.plain.data()).granted;
      }
    }
    const Buffer& parcels = fleet_->parcels[0];
    if (!parcels.empty()) append(stored_, {parcels.data(), fleet_->node(0).plan.parcel_bytes});
    fleet_->step();
  }

  void restart() {
    sessions_.clear();
    if (input_.below(2) == 0) {
      states_ = fleet_->states;
      logs_ = fleet_->logs;
    }
    fleet_ = std::make_unique<Fleet>(world_, params_, states_);
    fleet_->restore(logs_);
    if (input_.below(8) == 7) {
      fleet_->link();
    } else {
      fleet_->start();
    }
  }

  void reopen() {
    sessions_.clear();
    const uint32_t index = input_.below(params_.servers);
    const Buffer state = damaged(input_.below(2) == 0 ? fleet_->states[index] : any_pocket());
    fleet_->nodes[index] = std::make_unique<Node>(world_, params_, index, state);
  }

  void join() {
    const uint32_t id = any_client();
    Session session(fleet_->home_of(id), fleet_->keys);
    input_.damage(session.table);
    std::optional<Answer> answer;
    switch (input_.below(4)) {
      case 0:
        answer = session.enrol(id, 1 + input_.below(4));
        break;
      case 1:
        answer = session.attach(id, known_[id].credential);
        break;
      case 2:
        answer = session.enrol(kAnyId);
        break;
      default:
        auto request = input_.value<Request>();
        request.invitation =
            invitation_for(*world_.suite, world_.door_key, request.first, request.count);
        answer = session.ask(request);
    }
    if (answer != Answer::accepted) return;
    for (size_t i = 0; i < session.credentials.size(); i++) {
      known_.at(session.reply.first + i * params_.servers).credential = session.credentials[i];
    }
    sessions_.push_back(session);
  }

  void upload() {
    if (sessions_.empty()) return;
    Session& session = sessions_[input_.below(sessions_.size())];
    const uint64_t epoch = session.node->progress().epoch;
    const uint32_t other = any_client();
    const uint64_t tag = known_[other].credential.tag.raw();
    Bundle bundle(session.node->plan);
    bundle.grant(other, tag, input_.below(3), input_.below(3), epoch + 1 + input_.below(4));
    for (size_t slot = 0; slot < session.node->plan.out_slots; slot++) {
      if (slot < params_.token_out) bundle.spend(slot, known_[other].granted);
      bundle.write(slot, other, tag, {}, 0);
    }
    for (size_t slot = 0; slot < params_.post_out; slot++) {
      bundle.post(slot, {input_.below(4), input_.below(3), {}, {0, 0}});
    }
    if (has_tally(params_)) bundle.report({{other, 0}, input_.below(20), input_.value<uint64_t>()});
    // This client is free to repeat its own nonces.
    world_.rules.record_nonces = false;
    const Buffer frame =
        session.seal_bundle(bundle.plain, epoch, input_.below(session.credentials.size()));
    world_.rules.record_nonces = true;
    session.send(damaged(frame));
    if (input_.below(4) == 3) any_pocket() = frame;
  }

  void feed() {
    Buffer bytes = input_.below(4) == 3 ? input_.take(input_.below(256)) : damaged(any_pocket());
    Node& node = any_node();
    forget(node);
    node.feed(any_link(), bytes);
  }

  void drain() {
    Buffer out = room();
    size_t written = 0;
    Node& node = any_node();
    node.enclave.drain(any_link(), out, written);
    keep(std::move(out), written);
  }

  // One link may come several times, and slices may overlap or lie anywhere.
  void damage_slices(Batch& batch) {
    if (input_.below(4) != 3) return;
    Buffer bytes;
    append(bytes, array_bytes(std::span(batch.slices)));
    input_.damage(bytes);
    batch.slices.resize(bytes.size() / sizeof(Slice));
    for (size_t i = 0; i < batch.slices.size(); i++) {
      batch.slices[i] = load<Slice>(&bytes[i * sizeof(Slice)]);
    }
  }

  void feed_many() {
    Node& node = any_node();
    forget(node);
    Batch batch;
    for (size_t count = input_.below(6); count > 0; count--) {
      const uint32_t link = any_link();
      if (input_.below(2) == 0) {
        batch.add(link, damaged(any_pocket()));
        continue;
      }
      if (link >= params_.servers) node.enclave.reset_link(link, true);
      Buffer frames = opening_for(node, fleet_->keys);
      if (input_.below(2) == 1) append(frames, any_pocket());
      batch.add(link, damaged(frames));
    }
    damage_slices(batch);
    if (batch.feed(node) != Status::ok) return;
    for (const Slice& slice : batch.slices) {
      require(slice.moved <= slice.size, "the enclave consumed more than a slice");
    }
  }

  void drain_many() {
    Batch batch;
    for (size_t count = input_.below(6); count > 0; count--) {
      const uint32_t link = any_link();
      batch.add(link, room());
    }
    batch.buffer.shrink_to_fit();
    damage_slices(batch);
    if (batch.drain(any_node()) != Status::ok) return;
    for (const Slice& slice : batch.slices) {
      require(slice.moved <= slice.size, "the enclave claims to have written past a slice");
    }
  }

  void carry() {
    const uint32_t sender = input_.below(params_.servers);
    fleet_->carry(sender, input_.below(params_.servers));
  }

  void reset() {
    Node& node = any_node();
    const uint32_t link = any_link();
    node.enclave.reset_link(link, input_.below(2) == 0);
  }

  // Raw bytes may give a link to other clients than its session knows of.
  void forget(const Node& node) {
    std::erase_if(sessions_, [&](const Session& session) { return session.node == &node; });
  }

  void seal() {
    const auto what = static_cast<Sealable>(input_.below(16));
    uint32_t cursor = any_link();
    const Buffer in = damaged(any_pocket());
    Buffer out = room();
    size_t written = 0;
    // A second call gives the same bytes.
    world_.rules.record_nonces = what != Sealable::posts && what != Sealable::later_epoch;
    any_node().enclave.seal(what, cursor, in, out, written);
    world_.rules.record_nonces = true;
    keep(std::move(out), written);
  }

  void fold() { stored_ = fleet_->node(0).seal(Sealable::fold, damaged(stored_)); }

  void checkpoint() {
    const uint32_t id = any_client();
    fleet_->logs[id] = fleet_->home_of(id).seal(Sealable::cells, {}, id);
  }

  void restore() {
    std::vector<Buffer> logs = fleet_->logs;
    Buffer& log = logs[any_client()];
    log = damaged(log);
    fleet_->restore(logs);
  }

  void pin() {
    const Buffer keys = damaged(fleet_->keys);
    any_node().enclave.pin(keys);
  }

  void advance() {
    Enclave& enclave = any_node().enclave;
    input_.below(2) == 0 ? enclave.work() : enclave.close_batch();
  }

  void inquire() {
    Node& node = any_node();
    Progress progress{};
    node.enclave.progress(any_link(), progress);
    node.enclave.help();
    Buffer out(input_.below(64));
    size_t written = 0;
    node.enclave.report({}, out, written);
    require(node.enclave.open({}, {}) != Status::ok, "an enclave opened without parameters");
  }

  Input& input_;
  const Params params_;
  World world_{0, kFuzzRules};
  std::unique_ptr<Fleet> fleet_ = std::make_unique<Fleet>(world_, params_);
  std::vector<Session> sessions_;
  std::vector<Known> known_ = std::vector<Known>(params_.clients);
  std::vector<Buffer> states_;
  std::vector<Buffer> logs_;
  std::array<Buffer, 4> pockets_;
  Buffer stored_;  // The parcels of the first server's first client.
};

}  // namespace
}  // namespace teems::hostile

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  teems::hostile::Input input({data, size});
  teems::hostile::Host host(input);
  for (size_t moves = 0; moves < teems::hostile::kMostMoves && !input.empty(); moves++) host.move();
  host.finish();
  return 0;
}
