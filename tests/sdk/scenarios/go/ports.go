package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"syscall"

	sbx "sbx.example/sbx.git/sdk/go"
)

// These are ports of tests/e2e/port_server.pl.
const openPort, closedPort = 3000, 3999

type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

func checkEcho(connection halfCloser) {
	defer connection.Close()
	data := bytes.Repeat(everyByte, 4096)
	go func() {
		must(connection.Write(append([]byte("echo\n"), data...)))
		succeed(connection.CloseWrite())
	}()
	equal(must(io.ReadAll(connection)), data)
}

func provokeReset(connection io.ReadWriteCloser) error {
	defer connection.Close()
	must(io.WriteString(connection, "reset\n"))
	must(io.ReadFull(connection, make([]byte, len("half"))))
	must(io.WriteString(connection, "!"))
	return errorOf(io.ReadAll(connection))
}

func ports() {
	box := shared(client)
	checkEcho(must(box.Connect(ctx, openPort)))
	equal(provokeReset(must(box.Connect(ctx, openPort))), sbx.ErrReset)
	equal(as[*sbx.APIError](errorOf(box.Connect(ctx, closedPort))).Code, "port_closed")

	forward := must(box.Forward(ctx, openPort, ""))
	checkEcho(must(net.DialTCP("tcp", nil, forward.Addr())))
	equal(errors.Is(provokeReset(must(net.DialTCP("tcp", nil, forward.Addr()))), syscall.ECONNRESET), true)
	succeed(forward.Close())
	equal(errors.Is(errorOf(net.DialTCP("tcp", nil, forward.Addr())), syscall.ECONNREFUSED), true)

	refusing := must(box.Forward(ctx, closedPort, ""))
	defer refusing.Close()
	local, err := net.DialTCP("tcp", nil, refusing.Addr())
	if err == nil {
		_, err = io.ReadAll(local)
	}
	equal(errors.Is(err, syscall.ECONNRESET), true)
	equal(as[*sbx.APIError](refusing.LastError()).Code, "port_closed")
}

// portsBehindProxy goes through the standard library's reverse proxy, as it comes.
func portsBehindProxy() {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "localhost"})
	proxy.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", "/run/sbx/api.sock")
	}}
	server := httptest.NewServer(proxy)
	box := shared(must(sbx.NewClient(&sbx.Config{URL: server.URL})))
	checkEcho(must(box.Connect(ctx, openPort)))
}
