%% One server's enclave. Each function runs on a dirty scheduler, and teems.h says what it does.
-module(teems).
-export([open/1, plan/1, key/1, pin/2, connect/2, disconnect/2, feed/3, drain/2, progress/2,
         close_batch/1, work/1, close/1]).
-on_load(load/0).

-type enclave() :: reference().
-type link() :: non_neg_integer().
%% What is lost by a failure, and a sentence on why.
-type failure() :: {error, nothing | link | enclave, binary()}.

load() ->
    erlang:load_nif(filename:join(filename:dirname(code:which(?MODULE)), "teems_nif"), 0).

%% Takes clients, servers, server and door_key, and may take threads, msg_size, runtime and image.
-spec open(#{atom() => non_neg_integer() | binary()}) -> {ok, enclave()} | failure().
open(_Settings) -> erlang:nif_error(not_loaded).

-spec plan(enclave()) -> #{client_links := pos_integer(), max_frame_bytes := pos_integer()}.
plan(_Enclave) -> erlang:nif_error(not_loaded).

-spec key(enclave()) -> {ok, binary()} | failure().
key(_Enclave) -> erlang:nif_error(not_loaded).

-spec pin(enclave(), Keys :: binary()) -> ok | failure().
pin(_Enclave, _Keys) -> erlang:nif_error(not_loaded).

-spec connect(enclave(), link()) -> ok | failure().
connect(_Enclave, _Link) -> erlang:nif_error(not_loaded).

-spec disconnect(enclave(), link()) -> ok | failure().
disconnect(_Enclave, _Link) -> erlang:nif_error(not_loaded).

-spec feed(enclave(), link(), binary()) -> {ok, Consumed :: non_neg_integer()} | failure().
feed(_Enclave, _Link, _Bytes) -> erlang:nif_error(not_loaded).

-spec drain(enclave(), link()) -> {ok, Frames :: binary()} | failure().
drain(_Enclave, _Link) -> erlang:nif_error(not_loaded).

-spec progress(enclave(), link()) -> {ok, #{atom() => atom() | non_neg_integer()}} | failure().
progress(_Enclave, _Link) -> erlang:nif_error(not_loaded).

-spec close_batch(enclave()) -> ok | failure().
close_batch(_Enclave) -> erlang:nif_error(not_loaded).

-spec work(enclave()) -> ok | failure().
work(_Enclave) -> erlang:nif_error(not_loaded).

%% Frees the enclave now, and not on whichever scheduler collects the last reference to it.
-spec close(enclave()) -> ok.
close(_Enclave) -> erlang:nif_error(not_loaded).
