#include "campaign.hpp"

#include "clients.hpp"
#include "tally_model.hpp"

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
  std::vector<Buffer> logs;
  KeptPosts posts;
};

struct Running {
  std::unique_ptr<Fleet> fleet;
  Snapshot past;
  Connections connections;
  bool is_jammed = false;  // A repeated frame lies in wait on some link.
  TallyModel tally{};
};

Params any_mail_params(Prng& prng) {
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

Params any_params(Prng& prng) {
  Params params = any_mail_params(prng);
  if (prng.one_in(3)) {
    const uint32_t window = 1 + prng.below(3);
    params = with_tally(params, window, prng.below(4), params.clients + 3);
    params.tally_keys = prng.one_in(3) ? 3 : 0;
    params.tally_insecure_exact = 1;
  }
  if (!prng.one_in(3)) return params;
  if (prng.one_in(2)) params.token_out = params.token_in = params.id_out = params.id_in = 0;
  params.post_out = 1 + prng.below(3);
  params.post_in = 1 + prng.below(4);
  params.post_keep = 1 + prng.below(5);
  params.follows = 1 + prng.below(3);
  params.filter_depth = prng.one_in(2) ? 0 : 1 + prng.below(4);
  return params;
}

// The header of the last piece of a client's log.
StoredPostsHeader last_of(const Plan& plan, const Buffer& log) {
  StoredPostsHeader header{};
  for (size_t at = 0; at < log.size();) {
    header = load<StoredPostsHeader>(&log[at]);
    at += header.holds == StoredPostsHeader::Holds::cells ? cells_bytes(plan) : posts_bytes(plan);
  }
  return header;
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
      if (prng_.one_in(4)) start_from_wrong_states(past);
      start_from_wrong_log(past);
      score_.forks++;
    }
    auto fleet = std::make_unique<Fleet>(world_, params_, past.states);
    require(fleet->restore(past.logs) == Status::ok, "an honest log was refused");
    watch(*fleet, prng_.one_in(8), 2);
    const Status status = fleet->start();
    require(status != Status::ok || !victim_, "a fleet started although a frame was spoilt");
    require(status == Status::ok || victim_ || repeated_, "an honest start failed");
    if (status != Status::ok) return;
    if (running_.size() == kMostRunning) running_.erase(running_.begin());
    running_.push_back({std::move(fleet), past, {{}, past.history.enrolled, {}, {}}, repeated_});
  }

  void start_from_wrong_states(const Snapshot& past) {
    std::vector<Buffer> states = past.states;
    const size_t server = prng_.below(states.size());
    Buffer wrong = prng_.pick(prng_.pick(snapshots_).states);
    if (wrong == states[server] || params_.servers == 1) prng_.pick(wrong) ^= 1U;
    states[server] = wrong;
    Fleet fleet(world_, params_, states);
    fleet.restore(past.logs);
    require(fleet.start() != Status::ok, "servers mixed their states");
  }

  void start_from_wrong_log(const Snapshot& past) {
    std::vector<Buffer> logs = past.logs;
    Buffer& log = prng_.pick(logs);
    const StoredPostsHeader due = last_of(plan_, log);
    if (due.position.epoch == 0) return;
    switch (prng_.below(4)) {
      case 0:
        prng_.pick(log) ^= 1U << prng_.below(8);
        break;
      case 1:
        log.resize(prng_.one_in(2) ? prng_.below(log.size())
                                   : log.size() - std::min(log.size(), posts_bytes(plan_)));
        break;
      case 2:  // The first entry, or as much of a checkpoint that holds something.
        if (load<StoredPostsHeader>(log.data()).position.epoch == 0) return;
        log.erase(log.begin(),
                  log.begin() + static_cast<ptrdiff_t>(std::min(log.size(), posts_bytes(plan_))));
        break;
      default: {  // Of any client, epoch and fork.
        log = prng_.pick(prng_.pick(snapshots_).logs);
        const StoredPostsHeader last = last_of(plan_, log);
        if (last.client == due.client && last.position.epoch == due.position.epoch &&
            last.position.incarnation == due.position.incarnation) {
          return;
        }
      }
    }
    Fleet fleet(world_, params_, past.states);
    fleet.restore(logs);
    require(fleet.start() != Status::ok, "a fleet started from a wrong log");
    score_.spoilt_logs++;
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
    BoardModel board(world_, params_, running.past.posts, model.after.epoch, connections.included);

    fleet.states.assign(params_.servers, {});
    fleet.parcels.assign(params_.servers, {});
    watch(fleet, prng_.one_in(5), 10);
    for (size_t step = most_steps(plan_); step > 0; step--) {
      fleet.step(Stage::release);
      meddle(fleet.node(prng_.below(params_.servers)), fleet.keys);
    }
    require(!victim_ || fleet.node(*victim_).stage() != Stage::release,
            "a server finished an epoch although a frame to it was spoilt");

    check_mailboxes(connections, model, board);
    if (has_tally(params_)) {
      score_.reports += running.tally.check(fleet, model.after.epoch, connections.included);
    }
    if (!is_paced(params_)) check_parcels(running, model);
    clients_.learn(model.after);
    running.past.history = model.after;
    running.past.states = fleet.states;
    running.past.logs = fleet.logs;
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
    for (uint32_t id = 0; id < params_.clients; id++) {
      if (prng_.one_in(4)) fleet.logs[id] = fleet.home_of(id).seal(Sealable::cells, {}, id);
    }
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
    require(node.stage() == Stage::storing || node.seal(Sealable::posts).empty(),
            "posts were logged in the middle of an epoch");
    require(node.stage() == Stage::release || node.seal(Sealable::cells, {}, node.index).empty(),
            "a checkpoint was taken before all servers had stored its epoch");
    uint32_t client = node.index;
    size_t written = 0;
    require(enclave.seal(Sealable::restored_cells, client, {}, {}, written) != Status::ok,
            "a running enclave's cells were replaced");
    const uint32_t client_link = params_.servers + prng_.below(node.next_link);
    require(node.stage() == Stage::release || node.drain(client_link).empty(),
            "a mailbox was released early");
    enclave.help();
  }

  void check_mailboxes(Connections& connections, EpochModel& model, const BoardModel& board) {
    for (auto& [id, session] : connections.sessions) {
      const std::vector<Mailbox> mailboxes = session.collect();
      require(mailboxes.size() == (session.node->stage() == Stage::release ? 1 : 0),
              "a client did not get exactly one mailbox for each completed epoch");
      for (const Mailbox& mailbox : mailboxes) {
        model.check(mailbox);
        if (has_board(params_)) score_.posts += board.check(connections.readers.at(id), mailbox);
      }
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
