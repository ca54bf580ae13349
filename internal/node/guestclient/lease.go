package guestclient

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// deadlineFile is an empty file in the folder of a sandbox whose lease renews. Its modification time is the deadline.
// Setting that is one system call, which needs no free block and no answer, and which outlives the server.
const deadlineFile = "deadline"

func (c *Client) deadlinePath() string { return filepath.Join(c.folder, deadlineFile) }

// SetLease tells the guest the deadline to keep while no server runs, and adds the lease's Env to the sandbox's.
func (c *Client) SetLease(ctx context.Context, lease guestapi.Lease) error {
	c.leaseMu.Lock()
	defer c.leaseMu.Unlock()
	c.readsDeadlineFile.Store(false)
	request := guestapi.Request{Lease: &lease}
	if lease.Renews {
		// Without the file, the guest keeps to this deadline, and must be sent each later one.
		file, err := c.openDeadlineFile(lease.Deadline)
		lease.Renews = err == nil
		if err == nil {
			defer file.Close()
			request.Files = []*os.File{file}
		}
	}
	c.lease = lease
	c.lease.Env = guestapi.Env{}
	if err := c.do(ctx, request); err != nil {
		return err
	}
	c.readsDeadlineFile.Store(lease.Renews)
	return nil
}

func (c *Client) openDeadlineFile(deadline time.Time) (*os.File, error) {
	if c.version < 2 {
		return nil, errors.ErrUnsupported
	}
	file, err := os.OpenFile(c.deadlinePath(), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := os.Chtimes(c.deadlinePath(), time.Time{}, deadline); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Renew moves the deadline of a lease that renews to a later time. It sends nothing: the guest looks when its time is up.
// It reports false if that would not do, as when the guest has missed the last lease. Then use [Client.SetLease].
func (c *Client) Renew(deadline time.Time) bool {
	return c.readsDeadlineFile.Load() && os.Chtimes(c.deadlinePath(), time.Time{}, deadline) == nil
}

// RenewedUntil returns the last deadline that any server has given a lease that renews, or else the zero time.
func (c *Client) RenewedUntil() time.Time {
	info, err := os.Stat(c.deadlinePath())
	if err != nil || c.folder == "" {
		return time.Time{}
	}
	return info.ModTime().UTC()
}

// AssumeLease notes the lease that an earlier server gave the guest, and sends nothing.
func (c *Client) AssumeLease(lease guestapi.Lease) {
	c.leaseMu.Lock()
	defer c.leaseMu.Unlock()
	c.lease = lease
}

// AddMasks has the guest mask values. They travel with the present lease, which any guest takes, paused or not.
// A job's guest has a lease with no deadline, which changes nothing.
func (c *Client) AddMasks(ctx context.Context, secrets []guestapi.Secret) error {
	c.leaseMu.Lock()
	defer c.leaseMu.Unlock()
	lease := c.lease
	lease.Env.Secrets = secrets
	return c.do(ctx, guestapi.Request{Lease: &lease})
}
