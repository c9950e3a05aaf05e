package sbx

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// A connection to a port is a WebSocket to the API. Binary messages hold the bytes, and an empty one ends its
// direction.
const (
	finalBit       = 0x80
	controlBit     = 0x08
	opcodeBinary   = 2
	opcodeClose    = 8
	closeNormal    = 1000
	longestPayload = 0xffff
)

// ErrReset says that a connection to a port was reset, or that its sandbox ended or was paused.
var ErrReset = errors.New("sbx: the connection to the port was reset")

// PortConnection is a TCP connection to a port in a sandbox. It may be read and written at the same time.
type PortConnection struct {
	link io.ReadWriteCloser

	reading sync.Mutex
	reader  *bufio.Reader
	// left is how much of the current data frame has not been read.
	left    uint64
	readEnd error

	writing    sync.Mutex
	writeEnded bool
}

func (s *Sandbox) streamPath(port int) (string, error) {
	if port < 1 || port > 65535 {
		return "", errors.New("sbx: a port is a number from 1 to 65535")
	}
	return fmt.Sprintf("%s/ports/%d/stream", s.path, port), nil
}

// Connect opens a connection to a port on the sandbox's loopback. The context limits only the connecting. If
// nothing listens there, the error is an APIError with the code port_closed.
func (s *Sandbox) Connect(ctx context.Context, port int) (*PortConnection, error) {
	path, err := s.streamPath(port)
	for failures := 0; err == nil; failures++ {
		var link io.ReadWriteCloser
		if link, err = s.connection.upgrade(ctx, path); err == nil {
			return &PortConnection{link: link, reader: bufio.NewReaderSize(link, longestPayload)}, nil
		}
		err = s.connection.pauseAfter(ctx, err, failures)
	}
	return nil, err
}

func (c *connection) upgrade(ctx context.Context, path string) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(c.timeout, cancel)
	defer timer.Stop()

	key := make([]byte, 16)
	if _, err := rand.Read(key); err != nil {
		return nil, fmt.Errorf("sbx: %w", err)
	}
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path, nil)
	if err != nil {
		return nil, err
	}
	c.authorize(outgoing.Header)
	outgoing.Header.Set("Upgrade", "websocket")
	outgoing.Header.Set("Connection", "Upgrade")
	outgoing.Header.Set("Sec-WebSocket-Version", "13")
	outgoing.Header.Set("Sec-WebSocket-Key", base64.StdEncoding.EncodeToString(key))

	reply, err := c.transport.RoundTrip(outgoing)
	if err != nil {
		return nil, failure(err)
	}
	// After an upgrade the body is the connection itself, which no longer depends on the context.
	if link, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		return link, nil
	}
	defer reply.Body.Close()
	return nil, refusal(reply, watchedReader{reply.Body, timer, c.timeout})
}

// beginFrame reads a frame's header, and all of a control frame. It returns how the stream has ended, or nil.
func (p *PortConnection) beginFrame() error {
	var header [2]byte
	var long [8]byte
	if _, err := io.ReadFull(p.reader, header[:]); err != nil {
		return ErrReset
	}
	size := uint64(header[1])
	if size > 125 {
		count := 2
		if size == 127 {
			count = len(long)
		}
		if _, err := io.ReadFull(p.reader, long[len(long)-count:]); err != nil {
			return ErrReset
		}
		size = binary.BigEndian.Uint64(long[:])
	}

	switch {
	case header[0] == finalBit|opcodeClose:
		// The API closes in order only after it has sent the end of the stream.
		return ErrReset
	case header[0]&controlBit != 0:
		if _, err := p.reader.Discard(int(header[1])); err != nil {
			return ErrReset
		}
	case header[0] == finalBit|opcodeBinary && size == 0:
		return io.EOF
	default:
		p.left = size
	}
	return nil
}

// Read returns io.EOF once the server has ended its direction, and ErrReset if the stream was cut short.
func (p *PortConnection) Read(into []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	for p.left == 0 && p.readEnd == nil {
		p.readEnd = p.beginFrame()
	}
	if p.readEnd != nil {
		return 0, p.readEnd
	}
	if uint64(len(into)) > p.left {
		into = into[:p.left]
	}
	count, err := p.reader.Read(into)
	p.left -= uint64(count)
	if err != nil {
		p.readEnd = ErrReset
	}
	return count, p.readEnd
}

// send needs p.writing to be locked.
func (p *PortConnection) send(opcode byte, payload []byte) error {
	var mask [4]byte
	if _, err := rand.Read(mask[:]); err != nil {
		return fmt.Errorf("sbx: %w", err)
	}
	frame := append(make([]byte, 0, 8+len(payload)), finalBit|opcode)
	if len(payload) < 126 {
		frame = append(frame, 0x80|byte(len(payload)))
	} else {
		frame = binary.BigEndian.AppendUint16(append(frame, 0xfe), uint16(len(payload)))
	}
	frame = append(frame, mask[:]...)
	for at, value := range payload {
		frame = append(frame, value^mask[at%len(mask)])
	}
	if _, err := p.link.Write(frame); err != nil {
		return ErrReset
	}
	return nil
}

// Write waits while the server in the sandbox does not read.
func (p *PortConnection) Write(data []byte) (written int, err error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.writeEnded {
		return 0, io.ErrClosedPipe
	}
	for written < len(data) {
		piece := data[written:]
		if len(piece) > longestPayload {
			piece = piece[:longestPayload]
		}
		if err = p.send(opcodeBinary, piece); err != nil {
			break
		}
		written += len(piece)
	}
	return written, err
}

// CloseWrite ends the direction to the sandbox. The other one stays open.
func (p *PortConnection) CloseWrite() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.writeEnded {
		return nil
	}
	p.writeEnded = true
	return p.send(opcodeBinary, nil)
}

// Close closes the connection in order. If a Write is waiting, it resets the connection instead.
func (p *PortConnection) Close() error {
	if p.writing.TryLock() {
		p.writeEnded = true
		// The connection may be gone already, which is no failure to close it.
		_ = p.send(opcodeClose, binary.BigEndian.AppendUint16(nil, closeNormal))
		p.writing.Unlock()
	}
	return p.Reset()
}

// Reset closes the connection so that the server in the sandbox sees a reset.
func (p *PortConnection) Reset() error { return p.link.Close() }
