package sbx

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	mathrand "math/rand"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"
)

const (
	firstDelay        = 100 * time.Millisecond
	longestDelay      = 5 * time.Second
	longestRetryAfter = 30 * time.Second
	longestReply      = 128 << 20

	mediaBytes = "application/octet-stream"
	mediaTar   = "application/x-tar"
)

type request struct {
	method, path string
	// An empty value is left out.
	query          url.Values
	body           []byte
	mediaType      string
	idempotencyKey string
	// In place of body, produce writes the body while it is sent, anew for each attempt.
	produce func(io.Writer) error
}

func (r request) target() string {
	given := url.Values{}
	for name, values := range r.query {
		if values[0] != "" {
			given[name] = values
		}
	}
	return (&url.URL{Path: r.path, RawQuery: given.Encode()}).String()
}

// watchedReader runs a timer for as long as it waits, and marks its errors as the transport's.
type watchedReader struct {
	body    io.Reader
	timer   *time.Timer
	silence time.Duration
}

func (w watchedReader) Read(into []byte) (int, error) {
	w.timer.Reset(w.silence)
	defer w.timer.Stop()
	count, err := w.body.Read(into)
	if err != nil && err != io.EOF {
		err = failure(err)
	}
	return count, err
}

func failure(err error) error {
	if errors.Is(err, context.Canceled) {
		// If it was the caller's context and not the timer, pauseAfter reports that.
		err = os.ErrDeadlineExceeded
	}
	lasting := errors.Is(err, os.ErrPermission) || errors.As(err, new(x509.UnknownAuthorityError)) ||
		errors.As(err, new(x509.HostnameError)) || errors.As(err, new(x509.CertificateInvalidError))
	return &TransportError{Err: err, Retryable: !lasting}
}

func refusal(reply *http.Response, body io.Reader) error {
	text, err := readAll(body, longestReply)
	if err != nil {
		return err
	}
	status := reply.StatusCode
	var parsed struct{ Error ErrorDetail }
	if json.Unmarshal(text, &parsed) != nil || parsed.Error.Code == "" {
		ofGateway := status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
		return &TransportError{Err: fmt.Errorf("HTTP status %d", status), Retryable: ofGateway}
	}
	seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
	return &APIError{parsed.Error, status, time.Duration(seconds) * time.Second}
}

func readAll(body io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)))
	if err == nil && len(data) == limit {
		if _, err = io.ReadFull(body, make([]byte, 1)); err == nil {
			return nil, fmt.Errorf("%w: more than %d bytes", ErrTooLarge, limit)
		} else if err == io.EOF {
			err = nil
		}
	}
	return data, err
}

func decode(text []byte, into any) error {
	if err := json.Unmarshal(text, into); err != nil {
		return &TransportError{Err: err}
	}
	return nil
}

// attempt sends a request once, and passes the body of a successful reply to read.
func (c *connection) attempt(ctx context.Context, r request, silence time.Duration, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(silence, cancel)
	defer timer.Stop()

	outgoing, err := http.NewRequestWithContext(ctx, r.method, c.base+r.target(), bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	c.authorize(outgoing.Header)
	if r.mediaType != "" {
		outgoing.Header.Set("Content-Type", r.mediaType)
	}
	if r.idempotencyKey != "" {
		outgoing.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	var produced *producedBody
	if r.produce != nil {
		produced = startProducing(r.produce, timer, silence)
		defer produced.Close()
		outgoing.Body, outgoing.GetBody, outgoing.ContentLength = produced, nil, -1
	}
	reply, err := c.transport.RoundTrip(outgoing)
	if err != nil && produced != nil && len(produced.failed) > 0 {
		return <-produced.failed
	}
	if err != nil {
		return failure(err)
	}
	defer reply.Body.Close()
	body := watchedReader{reply.Body, timer, silence}
	if reply.StatusCode >= http.StatusMultipleChoices {
		return refusal(reply, body)
	}
	return read(body)
}

// pauseAfter waits before the next retry, or returns err if the request must not be retried.
func (c *connection) pauseAfter(ctx context.Context, err error, failures int) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var refused *APIError
	var lost *TransportError
	mayPass := errors.As(err, &refused) && refused.Retryable || errors.As(err, &lost) && lost.Retryable
	if !mayPass || failures >= c.maxRetries {
		return err
	}
	delay := math.Min(math.Ldexp(float64(firstDelay), failures), float64(longestDelay))
	delay *= 1 - mathrand.Float64()/4
	if refused != nil {
		delay = math.Max(delay, math.Min(float64(refused.RetryAfter), float64(longestRetryAfter)))
	}
	select {
	case <-time.After(time.Duration(delay)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *connection) send(ctx context.Context, r request, limit int) (body []byte, retries int, err error) {
	for ; ; retries++ {
		err = c.attempt(ctx, r, c.timeout, func(reply io.Reader) (err error) {
			body, err = readAll(reply, limit)
			return err
		})
		if err == nil {
			return body, retries, nil
		}
		if err = c.pauseAfter(ctx, err, retries); err != nil {
			return nil, retries, err
		}
	}
}

func (c *connection) download(ctx context.Context, path string, query url.Values) ([]byte, error) {
	body, _, err := c.send(ctx, request{method: http.MethodGet, path: path, query: query}, c.maxBytes)
	return body, err
}

func (c *connection) delete(ctx context.Context, path string) error {
	_, retries, err := c.send(ctx, request{method: http.MethodDelete, path: path}, longestReply)
	var refused *APIError
	if retries > 0 && errors.As(err, &refused) && refused.HTTPStatus == http.StatusNotFound {
		return nil // An earlier attempt, whose reply was lost, has already removed it.
	}
	return err
}

func call[T any](ctx context.Context, c *connection, r request) (reply T, err error) {
	body, _, err := c.send(ctx, r, longestReply)
	if err == nil {
		err = decode(body, &reply)
	}
	return reply, err
}

func get[T any](ctx context.Context, c *connection, collection, id string) (reply T, err error) {
	if err = checkID(id); err != nil {
		return reply, err
	}
	return call[T](ctx, c, request{method: http.MethodGet, path: collection + "/" + id})
}

func post[T any](ctx context.Context, c *connection, r request, members any) (reply T, err error) {
	r.method, r.mediaType = http.MethodPost, "application/json"
	if r.body, err = json.Marshal(members); err != nil {
		return reply, fmt.Errorf("sbx: %w", err)
	}
	return call[T](ctx, c, r)
}

func create[T any](ctx context.Context, c *connection, path string, members any) (reply T, err error) {
	key := make([]byte, 16)
	if _, err = rand.Read(key); err != nil {
		return reply, fmt.Errorf("sbx: %w", err)
	}
	return post[T](ctx, c, request{path: path, idempotencyKey: hex.EncodeToString(key)}, members)
}
