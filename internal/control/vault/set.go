package vault

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// A quota is what a project may have, which bounds the memory that masking its events takes.
type quota struct{ secrets, bytes int }

var (
	operatorsQuota = quota{1000, 4 << 20}
	// projectsQuota holds for a project's tokens, which so cannot take all of the operator's room.
	projectsQuota = quota{500, 2 << 20}
)

// Set stores a secret.
func (v *Vault) Set(ctx context.Context, r api.SetSecretRequest, event api.Event) (stored api.Secret, err error) {
	value, err := text.Decode("value", r.Value, r.Encoding)
	if err != nil {
		return stored, err
	}
	err = v.write(r.ProjectID, event, func(tx store.SecretWriter) error {
		stored, err = v.put(ctx, tx, r, value)
		return err
	})
	return stored, err
}

// Import stores several secrets, all or none. It skips those that are too short to be masked.
func (v *Vault) Import(
	ctx context.Context, r api.ImportSecretsRequest, event api.Event,
) (result api.ImportedSecrets, err error) {
	err = v.write(r.ProjectID, event, func(tx store.SecretWriter) error {
		result = api.ImportedSecrets{Data: []api.Secret{}, Skipped: []string{}}
		for _, key := range slices.Sorted(maps.Keys(r.Env)) {
			at := api.InSecret{InProject: r.InProject, Service: r.Service, Key: key}
			stored, err := v.put(ctx, tx, api.SetSecretRequest{InSecret: at}, []byte(r.Env[key]))
			refusal, refused := errors.AsType[*api.Error](err)
			switch {
			case errors.Is(err, errTooShort):
				result.Skipped = append(result.Skipped, key)
				event.Arguments["skipped"] = strings.Join(result.Skipped, " ")
			case refused && ValidName(at.Name()):
				return api.Errorf(refusal.Code, "%s: %s", at.Name(), refusal.Message)
			case err != nil:
				return err
			default:
				result.Data = append(result.Data, stored)
			}
		}
		return nil
	})
	return result, err
}

func (v *Vault) write(project string, event api.Event, body func(store.SecretWriter) error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.masks.Delete(project)
	return v.store.WriteSecrets(v.check, event, body)
}

// put reads what the secret is within the transaction that replaces it, so no other call or node comes between.
func (v *Vault) put(
	ctx context.Context, tx store.SecretWriter, r api.SetSecretRequest, value []byte,
) (api.Secret, error) {
	switch {
	case !ValidName(r.Name()):
		return api.Secret{}, api.Errorf(api.InvalidArgument,
			`service and key are letters, digits, "_", "." and "-", and start with none of the last two`)
	case len(value) == 0:
		return api.Secret{}, api.Errorf(api.InvalidArgument, "value is empty")
	case len(value) > api.MaxSecretBytes:
		return api.Secret{}, api.Errorf(api.TooLarge, "value is longer than its limit of %d KiB",
			api.MaxSecretBytes>>10)
	}
	slot, err := tx.Slot(ctx, r.ProjectID, r.Name())
	if err != nil {
		return api.Secret{}, err
	}
	record := slot.Next()
	if record.Confinement, err = chooseConfinement(r, slot); err != nil {
		return api.Secret{}, err
	}
	record, err = v.save(tx, record, value, slot.Others, operatorsQuota)
	return show(record), err
}

// save stores a value under a record that has its confinement.
func (v *Vault) save(
	tx store.SecretWriter, record store.Secret, value []byte, others store.SecretTotals, limit quota,
) (store.Secret, error) {
	record.Masked = mask.Maskable(value)
	if err := checkValue(record, value); err != nil {
		return store.Secret{}, err
	}
	totalBytes := base64.StdEncoding.DecodedLen(others.CiphertextBytes) + len(value)
	if others.Count >= limit.secrets || totalBytes > limit.bytes {
		return store.Secret{}, api.Errorf(api.QuotaExceeded,
			"a project may have %d secrets, of %d MiB in all; delete some", limit.secrets, limit.bytes>>20)
	}
	record.Ciphertext = v.key.seal(value, placeOf(record))
	return record, tx.Put(record)
}
