# Needs Erlang/OTP 24 or later, and a libteems that pkg-config finds. See docs/c-api.md.
OUT ?= build
CFLAGS ?= -O2 -Wall -Wextra
ERL_ROOT := $(shell erl -noshell -eval 'io:put_chars(code:root_dir()), halt().')

all: $(OUT)/teems_nif.so $(OUT)/teems.beam $(OUT)/teems_server.beam $(OUT)/teems_main.beam

$(OUT)/teems_nif.so: teems_nif.c | $(OUT)
	pkg-config --print-errors --exists teems
	$(CC) $(CFLAGS) -std=c11 -shared -fPIC -I$(ERL_ROOT)/usr/include $< -o $@ \
	  $$(pkg-config --cflags --libs teems) -Wl,-rpath,$$(pkg-config --variable=libdir teems)

$(OUT)/%.beam: %.erl | $(OUT)
	erlc -Werror -o $(OUT) $<

$(OUT):
	mkdir -p $@

.PHONY: all
