#include "campaign.hpp"

#include "clients.hpp"

namespace teems::hostile {
namespace {

constexpr size_t kTurns = 14;
constexpr size_t kMostRunning = 3;

// A client's parcels on the host's disk, and the mailboxes that went into them.
struct StoredParcels {
  Buffer parcels;
  std::vector<Mailbox> mailboxes;
};

struct Snapshot {
  std::vector<Buffer> states;
  History history;
  std::map<uint32_t, StoredParcels> stored;
};

struct Running {
  std::unique_ptr<Fleet> fleet;
  Snapshot past;
  Connections connections;
  bool is_jammed = false;  // A repeated frame lies in wait on some link.
};

Params any_params(Prng& prng) {
  const auto slots = [&] { return prng.one_in(8) ? 0 : 1 + prng.below(3); };
  return {.clients = 1 + prng.below(10),
          .servers = 1 + prng.below(4),
          .threads = 1 + prng.below(2),
          .msg_size = 64 + 16 * prng.below(2),
          .token_out = slots(),
          .token_in = slots(),
          .id_out = slots(),
          .id_in = slots(),
          .token_cycle = 1 + prng.below(2),
          .engine = engine_number(prng.below(engines().size())),
          .backlog = prng.one_in(8) ? 0 : 1 + prng.below(7)};
}

class Campaign {
 public:
  Campaign(uint64_t seed, const Rules& rules, Score& score) : world_(seed, rules), score_(score) {}

  void run() {
    for (size_t turn = 0; turn < kTurns; turn++) {
      if (running_.empty() || (!snapshots_.empty() && prng_.one_in(5))) start();
      if (running_.empty()) continue;
      const auto chosen = running_.begin() + prng_.below(running_.size());
      if (!run_epoch(*chosen)) running_.erase(chosen);
    }
    world_.check_nonces();
  }

 private:
  // Fleets that are running stay so: then there are two copies of each server.
  void start() {
    Snapshot past;
    if (!snapshots_.empty()) {
      past = prng_.one_in(2) ? snapshots_.back() : prng_.pick(snapshots_);
      if (prng_.one_in(4)) start_from_wrong_states(past.states);
      score_.forks++;
    }
    auto fleet = std::make_unique<Fleet>(world_, params_, past.states);
    watch(*fleet, prng_.one_in(8), 2);
    const Status status = fleet->start();
    require(status != Status::ok || !victim_, "a fleet started although a frame was spoilt");
    require(status == Status::ok || victim_ || repeated_, "an honest start failed");
    if (status != Status::ok) return;
    if (running_.size() == kMostRunning) running_.erase(running_.begin());
    running_.push_back({std::move(fleet), past, {{}, past.history.enrolled, {}}, repeated_});
  }

  void start_from_wrong_states(std::vector<Buffer> states) {
    const size_t server = prng_.below(states.size());
    Buffer wrong = prng_.pick(prng_.pick(snapshots_).states);
    if (wrong == states[server] || params_.servers == 1) prng_.pick(wrong) ^= 1U;
    states[server] = wrong;
    require(Fleet(world_, params_, states).start() != Status::ok, "servers mixed their states");
  }

  // Records all frames, and may spoil one of about the next `rounds`.
  void watch(Fleet& fleet, bool hostile, size_t rounds) {
    victim_.reset();
    repeated_ = false;
    countdown_ =
        hostile ? 1 + prng_.below(rounds * params_.servers * (params_.servers - 1) + 1) : 0;
    fleet.tamper = [this](uint32_t, uint32_t receiver, Buffer& frames) {
      if (frames.empty()) return;
      const Buffer original = frames;
      if (countdown_ > 0 && --countdown_ == 0) spoil(receiver, frames);
      recorded_.push_back(original);
    };
  }

  void spoil(uint32_t receiver, Buffer& frames) {
    score_.sabotaged++;
    const Buffer other = recorded_like(frames);
    switch (prng_.below(6)) {
      case 0:
        frames.clear();
        break;
      case 1:
        frames.resize(prng_.below(frames.size()));
        break;
      case 2:
        prng_.pick(frames) ^= 1U << prng_.below(8);
        break;
      case 3:
        frames = other;
        break;
      case 4:
        frames.insert(frames.begin(), other.begin(), other.end());
        break;
      default:
        append(frames, Buffer(frames));
        repeated_ = true;
        return;
    }
    victim_ = receiver;
  }

  // Of the same round if there is one, but of another link, epoch or fork.
  Buffer recorded_like(const Buffer& frames) {
    std::vector<const Buffer*> alike;
    for (const Buffer& other : recorded_) {
      if (load<uint64_t>(other.data()) == load<uint64_t>(frames.data())) alike.push_back(&other);
    }
    if (!alike.empty()) return *prng_.pick(alike);
    return recorded_.empty() ? Buffer(frames.size()) : recorded_.back();
  }

  // False if the fleet cannot go on.
  bool run_epoch(Running& running) {
    Fleet& fleet = *running.fleet;
    Connections& connections = running.connections;
    clients_.connect_and_upload(fleet, running.past.history, connections);
    EpochModel model(plan_, running.past.history, connections.present, connections.included);

    fleet.states.assign(params_.servers, {});
    fleet.parcels.assign(params_.servers, {});
    watch(fleet, prng_.one_in(5), 10);
    for (size_t step = most_steps(plan_); step > 0; step--) {
      fleet.step(Stage::release);
      meddle(fleet.node(prng_.below(params_.servers)), fleet.keys);
    }
    require(!victim_ || fleet.node(*victim_).stage() != Stage::release,
            "a server finished an epoch although a frame to it was spoilt");

    check_mailboxes(connections, model);
    check_parcels(running, model);
    clients_.learn(model.after);
    running.past.history = model.after;
    running.past.states = fleet.states;
    if (std::count(fleet.states.begin(), fleet.states.end(), Buffer{}) == 0) {
      snapshots_.push_back(running.past);
    }

    running.is_jammed |= repeated_;
    for (const auto& node : fleet.nodes) {
      if (node->stage() == Stage::release) continue;
      require(victim_ || running.is_jammed, "an epoch failed under an honest host");
      return false;
    }
    score_.epochs++;
    score_.token_messages += model.token_messages;
    score_.id_messages += model.id_messages;
    require(fleet.step() == Status::ok, "the next epoch did not open");
    for (auto& [id, stored] : running.past.stored) {
      if (prng_.one_in(4)) fold(fleet.home_of(id), stored, model.after.enrolled.at(id));
    }
    return true;
  }

  // Calls that are out of order must be refused, and change nothing.
  void meddle(Node& node, const Buffer& keys) {
    Enclave& enclave = node.enclave;
    require(enclave.open({params_, node.index, 0, 0, 0, 0, {}}, {}) != Status::ok,
            "an enclave opened twice");
    require(enclave.pin(keys) != Status::ok, "a manifest was pinned twice");
    require(enclave.close_batch() != Status::ok, "a batch was closed twice");
    require(enclave.reset_link(prng_.below(params_.servers), true) != Status::ok,
            "a link between servers was made again");
    require(node.stage() == Stage::storing || node.seal(Sealable::state).empty(),
            "a state was sealed in the middle of an epoch");
    const uint32_t client_link = params_.servers + prng_.below(node.next_link);
    require(node.stage() == Stage::release || node.drain(client_link).empty(),
            "a mailbox was released early");
    enclave.help();
  }

  void check_mailboxes(Connections& connections, EpochModel& model) {
    for (auto& [id, session] : connections.sessions) {
      const std::vector<Mailbox> mailboxes = session.collect();
      require(mailboxes.size() == (session.node->stage() == Stage::release ? 1 : 0),
              "a client did not get exactly one mailbox for each completed epoch");
      for (const Mailbox& mailbox : mailboxes) model.check(mailbox);
      score_.mailboxes += mailboxes.size();
    }
  }

  void check_parcels(Running& running, EpochModel& model) {
    std::vector<ConstBytes> unread(running.fleet->parcels.begin(), running.fleet->parcels.end());
    for (const auto& [id, credential] : model.after.enrolled) {
      if (running.fleet->states[id % params_.servers].empty()) continue;
      ConstBytes& rest = unread[id % params_.servers];
      require(!rest.empty(), "an enrolled client has no parcel");
      const ConstBytes frame = rest.first(plan_.parcel_bytes);
      rest = rest.subspan(frame.size());
      const auto parcel = open_parcel(world_, frame, credential);
      require(parcel && parcel->header.client == id, "a parcel does not open for its client");
      StoredParcels& stored = running.past.stored[id];
      append(stored.parcels, frame);
      stored.mailboxes.push_back({parcel->header.last_epoch, id, parcel->plain});
      model.check(stored.mailboxes.back());
    }
    for (const ConstBytes rest : unread) require(rest.empty(), "a parcel is for nobody");
  }

  void fold(Node& home, StoredParcels& stored, const Credential& credential) {
    Buffer spoilt = stored.parcels;
    if (prng_.one_in(2)) {
      append(spoilt, Bytes(stored.parcels).last(std::min(plan_.parcel_bytes, spoilt.size())));
    } else {
      spoilt[spoilt.size() - 1 - prng_.below(sizeof(ParcelHeader) + crypto::kTagBytes)] ^= 1U;
    }
    require(home.seal(Sealable::fold, spoilt).empty(), "repeated or altered parcels were folded");

    stored.parcels = home.seal(Sealable::fold, stored.parcels);
    require(!stored.parcels.empty(), "honest parcels were not folded");
    const auto folded = open_parcel(world_, stored.parcels, credential);
    require(folded && folded->plain == fold_model(plan_, stored.mailboxes) &&
                folded->header.first_epoch == stored.mailboxes.front().epoch &&
                folded->header.last_epoch == stored.mailboxes.back().epoch,
            "a folded parcel differs from the model");
    score_.folds++;
  }

  World world_;
  Score& score_;
  Prng& prng_ = world_.prng;
  const Params params_ = any_params(prng_);
  const Plan plan_ = make_plan(params_);
  HostileClients clients_{world_, plan_};
  std::vector<Running> running_;
  std::vector<Snapshot> snapshots_;
  std::vector<Buffer> recorded_;
  size_t countdown_ = 0;
  std::optional<uint32_t> victim_;  // The server to which a frame was lost or changed.
  bool repeated_ = false;
};

}  // namespace

void run_campaign(uint64_t seed, const Rules& rules, Score& score) {
  Campaign(seed, rules, score).run();
}

}  // namespace teems::hostile
