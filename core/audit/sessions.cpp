// All that a link can go through, with secret keys and real mail in the enclave meanwhile.
#include <string>

#include "audit/clients.hpp"
#include "audit/tracker.hpp"
#include "platform/backend.hpp"

namespace teems::audit {
namespace {

// The clients are those of server 0, whose ids are even.
constexpr Params kParams{.clients = 8, .servers = 2, .msg_size = 64, .backlog = 2};

class Sessions {
 public:
  explicit Sessions(Paths paths) : paths_(paths), secrets_(paths) {}

  void run(size_t restarts) {
    restart();
    enrol();
    refuse_requests();
    store_and_fold();
    resume();
    move_one_of_a_group();
    misuse_links();
    serve_many_links();
    return_after(restarts);
    mix_states();
    break_a_round();
    counts_.tell_all();
  }

 private:
  void restart() { fleet_ = std::make_unique<Fleet>(paths_, kParams, counts_, states_); }

  RequestExtension extension(Position position = {}, uint64_t step = 1) {
    RequestExtension made{position, 1, 0, 1, step, {}, {}};
    secrets_.random.fill(made.chain_key);
    return made;
  }

  // Sends a request with the change made to it, on a spare link.
  template <class Change>
  void expect(Answer answer, const Clients& clients, const Change& change,
              std::optional<RequestExtension> extension = {}) {
    Clients copy = clients.on_link(kSpareLink);
    Request request = copy.connect(*fleet_);
    change(request);
    require(copy.ask(*fleet_, request, extension) == answer, "a request got another answer");
  }
  void expect(Answer answer, const Clients& clients, const RequestExtension& extension) {
    expect(
        answer, clients, [](Request&) {}, extension);
  }

  // Each client writes to itself by ID.
  void upload(const Clients& clients) {
    Buffer bundles(clients.size() * plan_.bundle_bytes);
    for (size_t offset = 0; offset < clients.size(); offset++) {
      uint8_t* bundle = &bundles[offset * plan_.bundle_bytes];
      const uint64_t id = clients.first() + offset * kParams.servers;
      store(bundle, Control{epoch_ - unsaved_epochs_, 0, 0, 0});
      store(bundle + sizeof(Control) + sizeof(Token) + kParams.msg_size,
            MessageHeader{(id + 1) | (uint64_t{8} << 32U), clients.tag(offset)});
    }
    clients.seal(epoch_, bundles);
    clients.upload(*fleet_, epoch_, bundles);
  }

  // Returns the parcel of `newer_`.
  Buffer run_epoch(std::initializer_list<const Clients*> present) {
    for (const Clients* clients : present) upload(*clients);
    fleet_->close_batch();
    fleet_->advance_to(Stage::storing);
    states_ = {fleet_->seal(0, Sealable::state), fleet_->seal(1, Sealable::state)};
    Buffer parcels = fleet_->seal(0, Sealable::parcels);
    fleet_->advance_to(Stage::release);
    for (const Clients* clients : present) fleet_->drain(0, clients->link());
    fleet_->advance_to(Stage::ingest);
    epoch_++;
    parcels.resize(plan_.parcel_bytes);
    return parcels;
  }

  void enrol() {
    const auto any_id = [](Request& request) { request.first = kAnyId; };
    Request request = newer_.connect(*fleet_);
    any_id(request);
    Request question = request;
    question.operation = Operation::ask_version;
    require(newer_.ask(*fleet_, question) == Answer::accepted &&
                newer_.ask(*fleet_, request, extension()) == Answer::accepted,
            "an open door was closed");
    older_.join(*fleet_);
    expect(Answer::accepted, Clients(plan_, secrets_, 4, 1), any_id);  // The lowest that is free.
    group_.on_link(kSpareLink).join(*fleet_);
    fleet_->connect(0, kParams.servers + kSpareLink);  // They left before their first bundle.
    group_.join(*fleet_);
    expect(Answer::taken, Clients(plan_, secrets_, 0, 1), any_id);
  }

  void refuse_requests() {
    expect(Answer::taken, older_, [](Request& request) { request.operation = Operation::enrol; });
    expect(Answer::bad_proof, older_, [](Request& request) { request.proof = {}; });
    expect(Answer::bad_invitation, group_, [](Request& request) { request.invitation = {}; });
    expect(Answer::no_such_id, older_, [](Request& request) { request.first = 1; });
    expect(Answer::no_such_id, group_, extension());
  }

  // The chain of parcel keys moves on in each epoch, and forgets all but the step before.
  void store_and_fold() {
    const Buffer forgotten = run_epoch({&newer_, &older_, &group_});
    run_epoch({&newer_});
    unsaved_epochs_ = 2;  // A fold moves only unsaved mail to a later step.
    Buffer both = run_epoch({&newer_});
    const Buffer last = run_epoch({&newer_});
    unsaved_epochs_ = 1;
    both.insert(both.end(), last.begin(), last.end());
    fleet_->seal(0, Sealable::fold, both);
    Buffer out(plan_.folded_bytes);
    fleet_->expect(Status::bad_parcels, 0, [&](Ecalls& enclave) {
      uint32_t cursor = 0;
      size_t written = 0;
      return enclave.seal(Sealable::fold, cursor, forgotten, out, written);
    });
    expect_public(out);
  }

  void resume() {
    const Position seen{newer_.incarnation(), epoch_ - 1};
    restart();
    expect(Answer::other_history, newer_, extension({{1, 1}, seen.epoch}));
    expect(Answer::other_history, newer_, extension({seen.incarnation, epoch_}));
    RequestExtension resuming = extension(seen, 9);
    resuming.resuming = 1;
    newer_.join(*fleet_, resuming);
    resuming.instance++;
    expect(Answer::replaced, newer_, resuming);
    newer_ = newer_.on_link(kSpareLink + 1);
    newer_.join(*fleet_, extension(seen));
    older_.join(*fleet_);
    older_.join(*fleet_, extension());  // It was upgraded.
    run_epoch({&newer_, &older_});
  }

  void move_one_of_a_group() {
    group_.join(*fleet_);
    Clients moved = group_.first_on_link(kSpareLink);
    moved.join(*fleet_);
    run_epoch({&group_, &moved});
    group_.join(*fleet_);
  }

  void misuse_links() {
    const auto feed = [](uint32_t link, const Buffer& frames) {
      return [=](Ecalls& enclave) {
        size_t consumed = 0;
        return enclave.feed(link, frames, consumed);
      };
    };
    fleet_->expect(Status::bad_frame, 0, feed(older_.link(), Buffer(sizeof(FrameHeader))));
    fleet_->expect(Status::out_of_order, 0,
                   [](Ecalls& enclave) { return enclave.reset_link(1, true); });
    Buffer early(sizeof(FrameHeader) + sizeof(BatchHeader) + plan_.bundle_bytes);
    store(early.data(), frame_header(Kind::bundles, early.size() - sizeof(FrameHeader)));
    store(&early[sizeof(FrameHeader)], BatchHeader{epoch_ + 1, 0, 1});
    fleet_->expect(Status::ok, 0, feed(newer_.link(), early));
    run_epoch({&newer_, &newer_});  // Its bundle comes twice.
  }

  void serve_many_links() {
    const uint32_t spare = kParams.servers + kSpareLink + 2;
    crypto::Initiator initiator{};
    Buffer in = older_.opening(*fleet_, initiator);
    const size_t size = in.size();
    in.resize(3 * size);
    std::copy_n(in.begin(), sizeof(FrameHeader), &in[size]);  // A handshake of zeros.
    for (uint32_t link = spare; link < spare + 3; link++) fleet_->connect(0, link);
    // Each with the status that it must get.
    const std::vector<Slice> due{{0, size, spare, Status::ok, 0},
                                 {0, 0, spare, Status::ok, 0},
                                 {size, 2 * size, spare + 1, Status::bad_handshake, 0},
                                 {0, 2 * size, spare + 2, Status::bad_frame, 0},
                                 {0, size, spare + 1, Status::link_closed, 0},
                                 {0, size, 1, Status::bad_argument, 0},
                                 {1, 3 * size, spare, Status::bad_argument, 0}};
    const std::vector<Slice> fed = fleet_->feed_many(0, due, in);
    for (size_t i = 0; i < due.size(); i++) {
      require(fed[i].status == due[i].status, "a slice ended otherwise than the scenario expects");
    }
    std::vector<Slice> crowd;
    for (uint32_t link = spare + 3; crowd.size() < kCrowd; link++) {
      fleet_->connect(0, link);
      crowd.push_back({size, size, link, Status::ok, 0});
    }
    require(fleet_->feed_many(0, crowd, in).back().status == Status::bad_handshake,
            "a handshake of zeros passed");
    fleet_->expect(Status::bad_argument, 0,
                   [&](Ecalls& enclave) { return enclave.feed_many(Bytes(in).first(1), {}); });

    upload(newer_);
    upload(group_);
    fleet_->close_batch();
    fleet_->advance_to(Stage::release);
    const auto sent = fleet_->drain_many(0, {newer_.link(), group_.link(), spare, spare + 1});
    require(sent[0].size() == mailbox_stream_bytes(plan_, 1) &&
                sent[1].size() == mailbox_stream_bytes(plan_, 2) && sent[2].size() == size &&
                sent[3].empty(),
            "a link was not sent what was due");
    fleet_->advance_to(Stage::ingest);
    epoch_++;
    run_epoch({&newer_});
  }

  void return_after(size_t restarts) {
    const Position seen{newer_.incarnation(), epoch_ - 1};
    for (size_t done = 0; done < restarts; done++) {
      restart();
      run_epoch({});
    }
    newer_.join(*fleet_, extension(seen));
    run_epoch({&newer_});
  }

  void mix_states() {
    const Buffer earlier = states_[1];
    run_epoch({});
    expect_no_start({states_[0], earlier}, Status::states_differ);
    expect_no_start({states_[1], states_[0]}, Status::bad_state);
  }

  void expect_no_start(const std::vector<Buffer>& states, Status status) {
    std::string ending;
    try {
      const Fleet fleet(paths_, kParams, counts_, states);
    } catch (const std::runtime_error& error) {
      ending = error.what();
    }
    require(ending == platform::describe(status), "a fleet started from the wrong states");
  }

  void break_a_round() {
    upload(newer_);
    fleet_->close_batch();
    Buffer frames;
    while (frames.empty()) {
      for (const uint32_t server : {0, 1}) {
        fleet_->expect(Status::ok, server, [](Ecalls& enclave) { return enclave.work(); });
      }
      frames = fleet_->drain(1, 0);
    }
    frames.back() ^= 1U;
    fleet_->expect(Status::bad_peer_frame, 0, [&](Ecalls& enclave) {
      size_t consumed = 0;
      return enclave.feed(1, frames, consumed);
    });
    fleet_->expect(Status::ok, 0, [](Ecalls& enclave) { return enclave.reset_link(1, false); });
  }

  static constexpr uint32_t kSpareLink = 3;
  static constexpr size_t kCrowd = 64;  // As many handshakes as the enclave collects.

  Paths paths_;
  Plan plan_ = make_plan(kParams);
  Secrets secrets_;
  TaintCounts counts_;
  std::vector<Buffer> states_;
  std::unique_ptr<Fleet> fleet_;
  Clients newer_{plan_, secrets_, 0, 1, 0};  // Speaks version 2.
  Clients older_{plan_, secrets_, 2, 1, 1};
  Clients group_{plan_, secrets_, 4, 2, 2};
  uint64_t epoch_ = 1;
  uint64_t unsaved_epochs_ = 1;  // The present one included.
};

}  // namespace

void run_sessions(Paths paths, size_t restarts) { Sessions(paths).run(restarts); }

}  // namespace teems::audit
