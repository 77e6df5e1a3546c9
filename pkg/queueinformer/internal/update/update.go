// Package update holds compact forms of the update event, which nearly every sync creates.
// T is always kubestate.ResourceEventType, which cannot be named here without an import cycle.
package update

// Type is the type of these events.
const Type = "update"

// Key is an update that holds a key. client-go's queue hashes each item seven times, and a string is much
// cheaper to hash than a struct that holds an interface.
type Key[T ~string] string

// Type returns [Type].
func (Key[T]) Type() T { return Type }

// Resource returns the key as a string.
func (k Key[T]) Resource() any { return string(k) }

// Object is an update that holds anything but a string.
type Object[T ~string] struct{ Value any }

// Type returns [Type].
func (Object[T]) Type() T { return Type }

// Resource returns the object.
func (o Object[T]) Resource() any { return o.Value }
