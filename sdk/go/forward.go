package sbx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// acceptPause is the wait after a failed accept, such as one for lack of descriptors.
const acceptPause = 50 * time.Millisecond

// Forward is a local port that leads into a sandbox.
type Forward struct {
	listener  *net.TCPListener
	cancel    context.CancelFunc
	working   sync.WaitGroup
	lastError atomic.Pointer[error]
}

// Forward listens on a local address, such as "127.0.0.1:8080", and leads each connection to a port in the
// sandbox. An empty address takes a free port of 127.0.0.1. It goes on until Close, or until the context ends.
func (s *Sandbox) Forward(ctx context.Context, port int, address string) (*Forward, error) {
	if _, err := s.streamPath(port); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", firstGiven(address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("sbx: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	forward := &Forward{listener: listener.(*net.TCPListener), cancel: cancel}
	forward.start(func() {
		<-ctx.Done()
		listener.Close()
	})
	forward.start(func() { forward.acceptAll(ctx, s, port) })
	return forward, nil
}

// Addr is where it listens.
func (f *Forward) Addr() *net.TCPAddr { return f.listener.Addr().(*net.TCPAddr) }

// LastError says why the last connection that could not be made was reset. It is nil if there was none.
func (f *Forward) LastError() error {
	if last := f.lastError.Load(); last != nil {
		return *last
	}
	return nil
}

// Close stops listening, and resets the connections that are open.
func (f *Forward) Close() error {
	f.cancel()
	f.working.Wait()
	return nil
}

func (f *Forward) start(work func()) {
	f.working.Add(1)
	go func() {
		defer f.working.Done()
		work()
	}()
}

func (f *Forward) acceptAll(ctx context.Context, box *Sandbox, port int) {
	for ctx.Err() == nil {
		local, err := f.listener.AcceptTCP()
		if err == nil {
			f.start(func() { f.serve(ctx, local, box, port) })
		} else if !errors.Is(err, net.ErrClosed) {
			time.Sleep(acceptPause)
		}
	}
}

func (f *Forward) serve(ctx context.Context, local *net.TCPConn, box *Sandbox, port int) {
	defer local.Close()
	remote, err := box.Connect(ctx, port)
	if err != nil {
		f.lastError.Store(&err)
		_ = local.SetLinger(0)
		return
	}
	if relay(ctx, local, remote) != nil {
		_ = local.SetLinger(0)
		_ = remote.Reset()
		return
	}
	_ = remote.Close()
}

// relay returns once both directions have ended, or as soon as one has failed.
func relay(ctx context.Context, local *net.TCPConn, remote *PortConnection) error {
	ends := make(chan error, 2)
	go func() {
		_, err := io.Copy(remote, local)
		if err == nil {
			err = remote.CloseWrite()
		}
		// If the sandbox takes no more, its reply may still be there to read.
		if errors.Is(err, ErrReset) {
			err = nil
		}
		ends <- err
	}()
	go func() {
		_, err := io.Copy(local, remote)
		if err == nil {
			err = local.CloseWrite()
		}
		ends <- err
	}()

	for left := cap(ends); left > 0; left-- {
		select {
		case err := <-ends:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
