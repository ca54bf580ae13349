package vault

import (
	"context"
	"errors"
	"fmt"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// ErrReset means that a sealed text was given up along with a lost master key.
var ErrReset = errors.New("the vault has been reset")

// A Text is something other than a secret that may hold a secret's value, and so rests only under the master key.
type Text struct {
	store.SealedID
	Content []byte
}

// Seal encrypts texts and calls save, which must store them. If the master key is rotated
// in between, the store refuses them, and save is called again. With no texts, Seal only calls save.
func (v *Vault) Seal(save func(store.SealedBatch) error, texts ...Text) error {
	if len(texts) == 0 {
		return save(store.SealedBatch{})
	}
	for batch := v.sealAll(texts); ; {
		err := save(batch)
		if !errors.Is(err, store.ErrKeyChanged) {
			return err
		}
		again := v.sealAll(texts)
		if again.KeyCheck == batch.KeyCheck {
			return err // another node has changed the key
		}
		batch = again
	}
}

// WithReceipt returns a function like save that also stores the texts, in the transaction of its receipt.
func (v *Vault) WithReceipt(save func(store.Receipt) error, texts ...Text) func(store.Receipt) error {
	return func(receipt store.Receipt) error {
		return v.Seal(func(batch store.SealedBatch) error {
			receipt.Sealed = batch
			return save(receipt)
		}, texts...)
	}
}

func (v *Vault) sealAll(texts []Text) store.SealedBatch {
	v.mu.RLock()
	defer v.mu.RUnlock()
	batch := store.SealedBatch{KeyCheck: v.check}
	for _, text := range texts {
		ciphertext := v.key.seal(text.Content, sealedPlace(text.SealedID))
		batch.Records = append(batch.Records, store.Sealed{SealedID: text.SealedID, Ciphertext: ciphertext})
	}
	return batch
}

// Unseal returns the content of a text, or [store.ErrNotFound], or [ErrReset].
func (v *Vault) Unseal(ctx context.Context, id store.SealedID) ([]byte, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	record, err := v.store.Sealed(ctx, id)
	if err != nil {
		return nil, err
	} else if record.Ciphertext == "" {
		return nil, ErrReset
	}
	content, err := v.key.open(record.Ciphertext, sealedPlace(id))
	if err != nil {
		return nil, fmt.Errorf("the master key does not open the %s of %s: %w", id.Kind, id.Owner, err)
	}
	return content, nil
}

// Rewrite replaces the content of each of a project's texts of one kind,
// on every node, in one transaction with the event.
func (v *Vault) Rewrite(
	project string, kind store.SealedKind, event api.Event, change func([]byte) ([]byte, error),
) error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.store.RewriteSealed(project, kind, event, func(record store.Sealed) (string, error) {
		content, err := v.key.open(record.Ciphertext, sealedPlace(record.SealedID))
		if err == nil {
			content, err = change(content)
		}
		if err != nil {
			return "", fmt.Errorf("the %s of %s: %w", kind, record.Owner, err)
		}
		return v.key.seal(content, sealedPlace(record.SealedID)), nil
	})
}

// reseal moves a record to the next key. A damaged one stays as it is, and so goes on being refused.
func (v *Vault) reseal(record store.Sealed, next key) string {
	content, err := v.key.open(record.Ciphertext, sealedPlace(record.SealedID))
	if err != nil {
		return record.Ciphertext
	}
	return next.seal(content, sealedPlace(record.SealedID))
}

// sealedPlace binds a text to its owner. It leaves out the node, whose name "sublet migrate" changes.
func sealedPlace(id store.SealedID) string {
	return string(id.Kind) + " " + id.Project + " " + id.Owner
}
