// Package sbx is a client for sbx, which runs untrusted code in jailed microVMs.
//
// Options may be nil, and a member that is left at zero has the host's default.
package sbx

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Config says where the API is, and sets a Client's timeouts and limits.
type Config struct {
	// APIKey is SBX_API_KEY by default.
	APIKey string
	// URL is unix:/PATH, http://... or https://...; SBX_API_URL, or else unix:/run/sbx/api.sock.
	URL string
	// CAFile has the certificates to trust in place of the system's; SBX_API_CA_FILE by default.
	CAFile string
	// Timeout is how long the API may be silent; 10 minutes by default, as a first start is slow.
	Timeout time.Duration
	// MaxRetries is how many times a request is retried; 8 by default, and never if below 0.
	MaxRetries int
	// MaxBytes is the largest file or archive that is read, and how much of a stream a Result
	// keeps; 256M by default.
	MaxBytes int
}

// Format keeps the key out of logs.
func (Config) Format(f fmt.State, _ rune) { fmt.Fprint(f, "sbx.Config{...}") }

// Environment holds variables for the guest.
type Environment map[string]string

// Format keeps the values out of logs.
func (e Environment) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "{%d variables}", len(e)) }

// Client talks to one sbx-api. It and the objects that it gives are safe for concurrent use.
type Client struct {
	connection *connection
}

// NewClient checks the configuration. It does not connect yet.
func NewClient(config *Config) (*Client, error) {
	connection, err := newConnection(orZero(config))
	if err != nil {
		return nil, err
	}
	return &Client{connection}, nil
}

// Close closes the idle connections. Sandboxes and tasks keep running.
func (c *Client) Close() { c.connection.transport.CloseIdleConnections() }

// CreateSandbox starts a sandbox, which the caller must close.
func (c *Client) CreateSandbox(ctx context.Context, options *SandboxOptions) (*Sandbox, error) {
	return c.connection.sandbox(create[SandboxInfo](ctx, c.connection, sandboxes, orZero(options)))
}

// GetSandbox finds a sandbox by its id.
func (c *Client) GetSandbox(ctx context.Context, id string) (*Sandbox, error) {
	return c.connection.sandbox(get[SandboxInfo](ctx, c.connection, sandboxes, id))
}

// ListSandboxes lists the sandboxes that have not ended, newest first.
func (c *Client) ListSandboxes(ctx context.Context) *Iterator[*Sandbox] {
	return c.ListSandboxesMatching(ctx, SandboxFilter{})
}

// GetSnapshot finds a snapshot by its id.
func (c *Client) GetSnapshot(ctx context.Context, id string) (Snapshot, error) {
	return get[Snapshot](ctx, c.connection, snapshots, id)
}

// ListSnapshots lists the snapshots, newest first.
func (c *Client) ListSnapshots(ctx context.Context) *Iterator[Snapshot] {
	return list(ctx, c.connection, snapshots, nil, func(s Snapshot) (Snapshot, string) { return s, s.ID })
}

// DeleteSnapshot removes a snapshot. Its clones keep running.
func (c *Client) DeleteSnapshot(ctx context.Context, id string) error {
	if err := checkID(id); err != nil {
		return err
	}
	return c.connection.delete(ctx, snapshots+"/"+id)
}

// CreateTask queues one command, for a fresh sandbox on whichever host has room.
func (c *Client) CreateTask(ctx context.Context, command []string, options *TaskOptions) (*Task, error) {
	return c.connection.task(create[TaskInfo](ctx, c.connection, tasks, struct {
		Command []string `json:"command"`
		*TaskOptions
	}{command, options}))
}

// GetTask finds a task by its id.
func (c *Client) GetTask(ctx context.Context, id string) (*Task, error) {
	return c.connection.task(get[TaskInfo](ctx, c.connection, tasks, id))
}

// ListTasks lists the tasks in a state, or all tasks if the state is "", newest first.
func (c *Client) ListTasks(ctx context.Context, state TaskState) *Iterator[*Task] {
	filter := url.Values{"state": {string(state)}}
	return list(ctx, c.connection, tasks, filter, func(info TaskInfo) (*Task, string) {
		return newTask(c.connection, info), info.ID
	})
}

// ListImages lists the host's images by name, and then your own.
func (c *Client) ListImages(ctx context.Context) *Iterator[Image] {
	return list(ctx, c.connection, "/v1/images", nil, func(i Image) (Image, string) { return i, i.ID })
}

// Storage says how much the key's tenant keeps on the host, and its limit.
func (c *Client) Storage(ctx context.Context) (Storage, error) {
	return call[Storage](ctx, c.connection, request{method: http.MethodGet, path: "/v1/storage"})
}

// Health fails unless the API's launcher and stores answer.
func (c *Client) Health(ctx context.Context) (Health, error) {
	return call[Health](ctx, c.connection, request{method: http.MethodGet, path: "/v1/health"})
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
