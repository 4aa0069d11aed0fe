%% Hosts one pinned enclave on gen_tcp: its peers, its clients and its epochs.
%%
%% One process calls the enclave and gets all input. Each link has a process that sends for it, so
%% a full socket never keeps the server from reading. A batch closes after epoch_ms, or as soon as
%% every client that is there has sent its bundle. The server stops once it loses a peer.
-module(teems_server).
-behaviour(gen_server).
-export([start_link/1, init/1, handle_continue/2, handle_call/3, handle_cast/2, handle_info/2]).

-define(HANDSHAKE, 1).
-define(PEER_HANDSHAKE, 6).
-define(FIRST_FRAME_BYTES, 56).
-define(PATIENCE_MS, 15000).
-define(OPTIONS, [binary, {active, false}, {nodelay, true}, {buffer, 1 bsl 16},
                  {send_timeout, ?PATIENCE_MS}, {send_timeout_close, true}]).

%% `held` is input that the enclave has left: part of a frame, or frames that came too early.
-record(link, {number, socket, sender, held = <<>>, clients = 0}).
-record(state, {enclave, server, servers, epoch_ms, max_frame_bytes, free_numbers,
                links = #{}, clients = 0}).

%% Takes enclave, server, epoch_ms, a listener, and the {Host, Port} of all servers as addresses.
start_link(Settings) -> gen_server:start_link(?MODULE, Settings, []).

init(#{enclave := Enclave, server := Server, epoch_ms := EpochMs, listener := Listener,
       addresses := Addresses}) ->
    #{client_links := Links, max_frame_bytes := MaxFrameBytes} = teems:plan(Enclave),
    Servers = length(Addresses),
    Self = self(),
    spawn_link(fun() -> accept(Listener, Self) end),
    State = #state{enclave = Enclave, server = Server, servers = Servers, epoch_ms = EpochMs,
                   max_frame_bytes = MaxFrameBytes,
                   free_numbers = lists:seq(Servers, Servers + Links - 1)},
    {ok, State, {continue, lists:sublist(Addresses, Server)}}.

%% The higher server dials.
handle_continue(Lower, State) ->
    Dial = fun({Peer, Address}, S) -> add_link(Peer, dial(Peer, Address), <<>>, S) end,
    Numbered = lists:zip(lists:seq(0, length(Lower) - 1), Lower),
    {noreply, advance(lists:foldl(Dial, State, Numbered))}.

handle_call(_Request, _From, State) -> {reply, ignored, State}.
handle_cast(_Request, State) -> {noreply, State}.

handle_info({accepted, Socket, Frame}, State) ->
    {noreply, advance(admit(Socket, Frame, State))};
handle_info({tcp, Socket, Bytes}, #state{links = Links} = State) when is_map_key(Socket, Links) ->
    #link{held = Held} = Link = map_get(Socket, Links),
    {noreply, advance(offer(Link#link{held = <<Held/binary, Bytes/binary>>}, State))};
handle_info({tcp_closed, Socket}, #state{links = Links} = State) when is_map_key(Socket, Links) ->
    {noreply, advance(drop(map_get(Socket, Links), "the connection closed", State))};
handle_info({tcp_error, Socket, _}, State) ->
    handle_info({tcp_closed, Socket}, State);
handle_info({close_batch, Epoch}, #state{enclave = Enclave} = State) ->
    case must(teems:progress(Enclave, 0)) of
        #{stage := ingest, epoch := Epoch} -> must(teems:close_batch(Enclave));
        _ -> already_closed
    end,
    {noreply, advance(State)};
handle_info(_FromDroppedLink, State) ->
    {noreply, State}.

%% Epochs

%% Computes for as long as the enclave waits for nothing.
advance(#state{enclave = Enclave, clients = Clients} = State) ->
    case must(teems:progress(Enclave, 0)) of
        #{stage := ingest, bundles := Bundles} when Clients > 0, Bundles >= Clients ->
            must(teems:close_batch(Enclave)),
            advance(State);
        #{stage := Stage, awaited := 0, unsent := 0} when Stage =/= ingest ->
            must(teems:work(Enclave)),
            advance(entered(must(teems:progress(Enclave, 0)), State));
        _ ->
            State
    end.

entered(#{stage := round}, #state{servers = Servers} = State) ->
    offer_each(fun(Link) -> Link#link.number < Servers end, State);
entered(#{stage := release}, State) ->
    offer_each(fun(Link) -> Link#link.clients > 0 end, State);
entered(#{stage := ingest, epoch := Epoch}, #state{epoch_ms = EpochMs} = State) ->
    erlang:send_after(EpochMs, self(), {close_batch, Epoch}),
    offer_each(fun(Link) -> Link#link.held =/= <<>> end, State).

offer_each(Wanted, #state{links = Links} = State) ->
    lists:foldl(fun offer/2, State, lists:filter(Wanted, maps:values(Links))).

%% Links

%% Gives the enclave a link's input, and sends what it has for that link.
offer(#link{number = Number, held = Held} = Link, #state{enclave = Enclave} = State) ->
    case feed_and_drain(Link, Enclave) of
        {ok, Consumed} ->
            #{link_clients := Clients} = must(teems:progress(Enclave, Number)),
            Rest = binary:part(Held, Consumed, byte_size(Held) - Consumed),
            keep(Link#link{held = Rest, clients = Clients},
                 State#state{clients = State#state.clients + Clients - Link#link.clients});
        {error, enclave, Why} -> stop(Why);
        {error, _, Why} -> drop(Link, Why, State)
    end.

feed_and_drain(#link{number = Number, held = Held} = Link, Enclave) ->
    case teems:feed(Enclave, Number, Held) of
        {ok, Consumed} -> drain(Link, Enclave, Consumed);
        Failure -> Failure
    end.

drain(#link{number = Number, sender = Sender} = Link, Enclave, Consumed) ->
    case teems:drain(Enclave, Number) of
        {ok, <<>>} -> {ok, Consumed};
        {ok, Frames} -> Sender ! Frames, drain(Link, Enclave, Consumed);
        Failure -> Failure
    end.

keep(#link{held = <<_:32, Length:32/little, _/binary>>} = Link, State)
  when 8 + Length > State#state.max_frame_bytes ->
    drop(Link, "it sent too long a frame", State);
keep(#link{socket = Socket, held = Held} = Link, #state{links = Links} = State) ->
    %% With a whole frame held, more can wait in the kernel.
    byte_size(Held) < State#state.max_frame_bytes andalso inet:setopts(Socket, [{active, once}]),
    State#state{links = Links#{Socket => Link}}.

drop(#link{number = Number}, Why, #state{servers = Servers}) when Number < Servers ->
    stop(io_lib:format("lost its link to server ~b: ~ts", [Number, Why]));
drop(#link{number = Number, socket = Socket, sender = Sender, clients = Clients}, _Why, State) ->
    must(teems:disconnect(State#state.enclave, Number)),
    Sender ! close,
    State#state{links = maps:remove(Socket, State#state.links),
                clients = State#state.clients - Clients,
                free_numbers = [Number | State#state.free_numbers]}.

add_link(Number, Socket, Input, State) ->
    must(teems:connect(State#state.enclave, Number)),
    offer(new_link(Number, Socket, Input), State).

new_link(Number, Socket, Input) ->
    Server = self(),
    Sender = spawn_link(fun() -> send(Socket, Server) end),
    #link{number = Number, socket = Socket, sender = Sender, held = Input}.

admit(Socket, <<1, ?HANDSHAKE, _/binary>> = Frame, #state{free_numbers = [Number | Free]} = State) ->
    add_link(Number, Socket, Frame, State#state{free_numbers = Free});
admit(Socket, <<1, ?PEER_HANDSHAKE, Peer:16/little, _/binary>> = Frame, State)
  when State#state.server < Peer, Peer < State#state.servers ->
    case is_peer(Peer, Frame, State) of
        true -> offer(new_link(Peer, Socket, <<>>), State);
        false -> gen_tcp:close(Socket), State
    end;
admit(Socket, _Frame, State) ->
    gen_tcp:close(Socket),
    State.

%% Anyone can claim to be a peer, so a claim never touches a link that is up.
is_peer(Peer, Frame, #state{enclave = Enclave, links = Links}) ->
    not lists:keymember(Peer, #link.number, maps:values(Links))
        andalso teems:connect(Enclave, Peer) =:= ok
        andalso teems:feed(Enclave, Peer, Frame) =:= {ok, ?FIRST_FRAME_BYTES}.

%% Sockets

dial(Peer, {Host, Port}) ->
    case gen_tcp:connect(Host, Port, ?OPTIONS, ?PATIENCE_MS) of
        {ok, Socket} -> Socket;
        {error, Why} ->
            stop(io_lib:format("cannot reach server ~b: ~ts", [Peer, inet:format_error(Why)]))
    end.

%% The process that gets a connection starts the next, and waits for the connection's first frame.
accept(Listener, Server) ->
    case gen_tcp:accept(Listener) of
        {ok, Socket} ->
            spawn(fun() -> accept(Listener, Server) end),
            inet:setopts(Socket, ?OPTIONS),
            hand_over(Socket, gen_tcp:recv(Socket, ?FIRST_FRAME_BYTES, ?PATIENCE_MS), Server);
        {error, closed} ->
            done;
        {error, _OutOfFiles} ->
            timer:sleep(100),
            accept(Listener, Server)
    end.

hand_over(Socket, {ok, Frame}, Server) ->
    gen_tcp:controlling_process(Socket, Server) =:= ok andalso (Server ! {accepted, Socket, Frame});
hand_over(Socket, {error, _}, _Server) ->
    gen_tcp:close(Socket).

send(Socket, Server) ->
    receive
        close ->
            gen_tcp:close(Socket);
        Frames ->
            gen_tcp:send(Socket, Frames) =:= ok orelse (Server ! {tcp_closed, Socket}),
            send(Socket, Server)
    end.

must(ok) -> ok;
must({ok, Value}) -> Value;
must({error, _, Why}) -> stop(Why).

stop(Why) -> exit({shutdown, Why}).
