// The board of docs/board.md: posts stay in their writers' cells, and follows fetch them.
#include <algorithm>

#include "channels/board_fetch.hpp"
#include "channels/board_log.hpp"
#include "channels/board_match.hpp"
#include "engines/row.hpp"

namespace teems {
namespace {

class Board final : public ChannelState {
 public:
  Board(Schedule& epoch, const Home& home, FieldBytes start)
      : params_(epoch.plan.params),
        layout_(params_, start),
        home_(home),
        listening_(epoch.take<uint8_t>(epoch.plan.max_clients)),
        cells_(epoch, home),
        follows_(epoch),
        match_(lent_match(epoch)),
        fetch_(epoch, home, cells_) {
    if (params_.backlog > 0) log_.emplace(epoch, home, cells_, fetch_.spare_rows());
    epoch.prepare([this](const Context& context) {
      salt_ = label_salt(*context.suites[0], home_.fleet_key());
    });
    epoch.step("post");
    cells_.schedule_posting(epoch);
    epoch.compute([this](const Context& context) { note_who_takes_part(context); });
    epoch.step("match");
    match_.schedule(epoch);
    epoch.compute([this](const Context& context) { pick_posts(context); });
    epoch.step("fetch");
    fetch_.schedule(epoch);
    epoch.compute([this](const Context& context) {
      for_each_client(context, params_.follows, [&](size_t local) {
        if (listening_[local] != 0) follows_.advance(context, local, fetch_.fetched(local));
      });
    });
  }

  void prefetch_for(size_t local) const override { prefetch(cells_.arriving(local).data, 256); }

  void ingest(const Context& /*context*/, const Bundles& bundles) override {
    for (const uint32_t offset : bundles.included) {
      const size_t local = bundles.first_local + offset;
      const uint8_t* bundle = row_at(bundles.plain, offset);
      listening_[local] = 1;
      const uint8_t* change = bundle + layout_.change();
      follows_.change(local, followed_label(bundles.suite, change), change);
      for (size_t slot = 0; slot < params_.post_out; slot++) {
        take_post(bundles.suite, bundle + layout_.posted(slot),
                  row_at(cells_.arriving(local), slot));
      }
    }
  }

  void take_follow(const Context& context, size_t local, size_t place,
                   const uint8_t* entry) override {
    // A bundle that is already in was an earlier session's, so this one is not told `included`.
    listening_[local] = 0;
    follows_.take_from_table(local, place, followed_label(*context.suites[0], entry), entry);
  }

  void write_mailbox(size_t local, uint8_t* mailbox) const override {
    if (listening_[local] == 0) {
      std::memset(mailbox + layout_.notice(), 0, layout_.bytes().mailbox);
      return;
    }
    store(mailbox + layout_.notice(), follows_.notice(local));
    for (size_t slot = 0; slot < params_.post_in; slot++) {
      const uint8_t* cell = row_at(fetch_.fetched(local), slot);
      const auto head = load<CellHead>(cell);
      const SecretWord follow = follows_.served(local, slot);
      const DeliveryHeader header{follow | (head.length() << 32U), head.stamp, head.attributes};
      uint8_t* post = mailbox + layout_.delivered(slot);
      copy_or_blank(nonzero(follow), post, bytes_of(header).data(), sizeof header);
      copy_or_blank(nonzero(follow), post + sizeof header, cell + sizeof head,
                    layout_.body_bytes());
    }
  }

  // Posts wait in their cells.
  void fold(uint64_t /*epoch*/, const uint8_t* /*mailbox*/, uint8_t* /*folded*/) const override {}

  std::optional<Status> answer(const Context& context, const HostCall& call) override {
    if (log_ && call.what == Sealable::posts) return log_->seal_posts(context, call);
    if (log_ && call.what == Sealable::cells) return log_->seal_cells(context, call);
    if (log_ && call.what == Sealable::restored_cells) return log_->restore(context, call);
    return std::nullopt;
  }

  [[nodiscard]] bool is_restored() const override { return !log_ || log_->is_restored(); }

 private:
  // The fetch's buffer takes its place once the posts are picked.
  [[nodiscard]] Match lent_match(Schedule& epoch) const {
    std::optional<Match> match;
    epoch.lend([&] { match.emplace(epoch, home_, cells_, follows_, listening_); });
    return *match;  // NOLINT(bugprone-unchecked-optional-access): `lend` calls at once.
  }

  [[nodiscard]] Label followed_label(crypto::Suite& suite, const uint8_t* entry) const {
    const LabelKey key = load<FollowEntry>(entry).key;
    return load<Label>(
        salted_label(suite, salt_, key.writing, reading_half(suite, key.reading)).data());
  }

  // Whatever is wrong with a post makes it padding.
  void take_post(crypto::Suite& suite, const uint8_t* post, uint8_t* row) const {
    const auto given = load<PostHeader>(post);
    const SecretWord cell = (given.cell_and_length & kLow32) - 1;
    const SecretWord length = given.cell_and_length >> 32U;
    const SecretWord asked = given.lifetime & kLow32;
    const SecretWord lifetime = select(nonzero(asked), asked, kLow32);
    const SecretBit sound = less(cell, params_.post_keep) & !less(layout_.body_bytes(), length);
    const crypto::Digest label =
        salted_label(suite, salt_, writing_half(suite, given.key.writing), given.key.reading);
    store(row,
          CellHead{load<Label>(label.data()), 0,
                   (lifetime | (length << 32U) | (cell << 48U)) & sound.mask(), given.attributes});
    std::memcpy(row + sizeof(CellHead), post + sizeof given, layout_.body_bytes());
  }

  // A link can close at any time, so the rest of the epoch goes by this.
  void note_who_takes_part(const Context& context) const {
    context.for_each(context.home_clients(), [this](size_t local) {
      if (!home_.is_listening(local)) listening_[local] = 0;
    });
    if (log_) log_->extend_chains(context);
  }

  void pick_posts(const Context& context) const {
    for_each_client(context, size_t{params_.follows} * params_.post_in, [&](size_t local) {
      const std::span<SecretWord> wanted = fetch_.wanted(local);
      std::fill(wanted.begin(), wanted.end(), 0);
      if (listening_[local] != 0) follows_.pick(local, match_.candidates(local), wanted);
    });
  }

  const Params params_;
  const BoardLayout layout_;
  const Home home_;
  const Bytes listening_;
  const Cells cells_;
  const Follows follows_;
  const Match match_;
  const Fetch fetch_;
  std::optional<BoardLog> log_;
  crypto::Block salt_{};
};

const bool kBoard = register_channel({
    .name = "board",
    .summary = "posts that stay with their writers, for whoever follows their label",
    .position = 1,
    .fields = [](const Params& params) { return BoardLayout(params).bytes(); },
    .open = [](Schedule& epoch, const Home& home, FieldBytes start)
        -> std::unique_ptr<ChannelState> { return std::make_unique<Board>(epoch, home, start); },
});

}  // namespace
}  // namespace teems
