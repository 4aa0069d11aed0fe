%% erl -noshell -pa build -run teems_main main server.config
%%
%% Prints this server's "ADDRESS PORT KEY", and reads such a line for every server of the fleet, in
%% order. It then serves until its input ends or it loses a peer.
-module(teems_main).
-export([main/1]).

-define(DEFAULTS, #{address => "127.0.0.1", port => 0}).
-define(NEEDED, [clients, servers, server, door_key, epoch_ms]).

main([Path]) ->
    #{address := Address, port := Port, servers := Servers} = Settings = settings_in(Path),
    Enclave = must("cannot open the enclave", teems:open(Settings)),
    Ip = must(Address, inet:getaddr(Address, inet)),
    Options = [{ip, Ip}, {active, false}, {reuseaddr, true}, {backlog, 1024}],
    Listener = must(["cannot listen on ", Address], gen_tcp:listen(Port, Options)),
    {ok, Chosen} = inet:port(Listener),
    {ok, Key} = teems:key(Enclave),
    io:format("~ts ~b ~ts~n", [Address, Chosen, binary:encode_hex(Key)]),

    {Addresses, Keys} = lists:unzip([read_server(N) || N <- lists:seq(0, Servers - 1)]),
    must("cannot pin the keys", teems:pin(Enclave, list_to_binary(Keys))),
    process_flag(trap_exit, true),
    {ok, Server} = teems_server:start_link(
                     Settings#{enclave => Enclave, listener => Listener, addresses => Addresses}),
    Input = spawn_link(fun wait_for_end_of_input/0),
    receive
        {'EXIT', Input, _} -> gen_server:stop(Server), teems:close(Enclave), halt(0);
        {'EXIT', Server, {shutdown, Why}} -> fail("~ts", [Why]);
        {'EXIT', Server, Crash} -> fail("~tp", [Crash])
    end.

settings_in(Path) ->
    Given = [setting(Term) || Term <- must(Path, file:consult(Path))],
    Settings = maps:merge(?DEFAULTS, maps:from_list(Given)),
    [fail("~ts does not set ~s", [Path, Name]) || Name <- ?NEEDED -- maps:keys(Settings)],
    Settings.

setting({door_key, Hex}) -> {door_key, key_of("door_key", Hex)};
setting({address, Host}) when is_list(Host) -> {address, Host};
setting({runtime, Path}) when is_list(Path) -> {runtime, unicode:characters_to_binary(Path)};
setting({image, Path}) when is_list(Path) -> {image, must(Path, file:read_file(Path))};
setting({port, Port}) when is_integer(Port), Port >= 0, Port < 1 bsl 16 -> {port, Port};
setting({Name, Number}) when is_integer(Number), Number >= 0, Number < 1 bsl 32,
                             (Name =:= clients orelse Name =:= servers orelse Name =:= server orelse
                              Name =:= threads orelse Name =:= msg_size orelse Name =:= epoch_ms) ->
    {Name, Number};
setting(Term) -> fail("~tp is not a setting; server.config lists them", [Term]).

read_server(Number) ->
    try
        [Host, Port, Hex] = string:lexemes(string:trim(io:get_line("")), " \t"),
        {{Host, list_to_integer(Port)}, key_of("a server's key", Hex)}
    catch
        error:_ -> fail("expected ADDRESS PORT KEY for server ~b", [Number])
    end.

key_of(Name, Hex) ->
    try <<_:32/binary>> = binary:decode_hex(list_to_binary(Hex))
    catch error:_ -> fail("~s must be a string of 64 hex digits", [Name])
    end.

wait_for_end_of_input() ->
    is_list(io:get_line("")) andalso wait_for_end_of_input().

must(_What, ok) -> ok;
must(_What, {ok, Value}) -> Value;
must(What, {error, Why}) -> fail("~ts: ~ts", [What, file:format_error(Why)]);
must(What, {error, _Lost, Why}) -> fail("~ts: ~ts", [What, Why]).

fail(Format, Values) ->
    io:format(standard_error, "error: " ++ Format ++ "~n", Values),
    halt(1).
