package sbx

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const longestWatcherWait = 30 * time.Second

// Watcher collects the changes in a folder. It lives in the guest, so no event is lost to a broken connection or a
// restart of the API. It is read by one goroutine.
type Watcher struct {
	ID         string
	connection *connection
	path       string
	last       int64
	unread     []FileEvent
	isCaughtUp bool // The last poll found no event.
}

// Watch starts to collect the changes in a folder. None after this call is missed. The caller must stop the watcher.
func (s *Sandbox) Watch(ctx context.Context, path string, options *WatchOptions) (*Watcher, error) {
	members := struct {
		pathMembers
		WatchOptions
	}{membersFor(path), orZero(options)}
	made, err := create[struct{ ID string }](ctx, s.connection, s.path+"/watchers", members)
	if err != nil {
		return nil, err
	}
	return s.GetWatcher(made.ID)
}

// GetWatcher goes on with a watcher. The events that were read last may come once more.
func (s *Sandbox) GetWatcher(id string) (*Watcher, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	return &Watcher{ID: id, connection: s.connection, path: s.path + "/watchers/" + id}, nil
}

// Poll gives the next events, and waits for at most this long if there are none yet.
func (w *Watcher) Poll(ctx context.Context, wait time.Duration) ([]FileEvent, error) {
	if events := w.unread; len(events) > 0 {
		w.unread = nil
		return events, nil
	}
	query := url.Values{
		"after":        {strconv.FormatInt(w.last, 10)},
		"wait_seconds": {strconv.FormatFloat(wait.Seconds(), 'f', -1, 64)},
	}
	r := request{method: http.MethodGet, path: w.path + "/events", query: query}
	batch, err := call[FileEventList](ctx, w.connection.patient(wait), r)
	if err != nil {
		return nil, err
	}
	w.last, w.isCaughtUp = batch.Last, len(batch.Data) == 0
	for i, event := range batch.Data {
		if event.NameBytes != nil {
			batch.Data[i].Name = string(event.NameBytes)
		}
		if event.Entry != nil {
			*event.Entry, _ = exactEntry(*event.Entry, nil)
		}
	}
	return batch.Data, nil
}

// Next waits for the next event, until the context ends.
func (w *Watcher) Next(ctx context.Context) (event FileEvent, err error) {
	for len(w.unread) == 0 {
		// Only a poll with no wait wakes a sandbox, which may have fallen asleep with events unread.
		var wait time.Duration
		if w.isCaughtUp {
			wait = longestWatcherWait
		}
		if w.unread, err = w.Poll(ctx, wait); err != nil {
			return event, err
		}
	}
	event, w.unread = w.unread[0], w.unread[1:]
	return event, nil
}

// Stop ends the watcher.
func (w *Watcher) Stop(ctx context.Context) error {
	return w.connection.delete(ctx, w.path)
}
