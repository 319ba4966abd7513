package hullsql

import (
	"reflect"
	"sync/atomic"
)

// When a context ends, pgx returns at once and cancels the query in the
// background. Freeing the slot then would let the next query start beside it.

// pgConn is the part of *pgconn.PgConn that reports when the server has closed the connection.
type pgConn interface {
	IsClosed() bool
	CleanupDone() chan struct{}
}

// pgConnFinder calls raw.Conn().PgConn() by reflection, since no interface can name those methods
// without importing pgx. It caches their look-up, which costs several times as much as the calls.
type pgConnFinder struct{ cached atomic.Pointer[pgConnGetters] }

// pgConnGetters lead from a driver's connection to its pgConn.
type pgConnGetters struct {
	rawType   reflect.Type
	functions []reflect.Value // nil for another driver
}

// find returns nil for another driver.
func (f *pgConnFinder) find(raw any) pgConn {
	rawType, getters := reflect.TypeOf(raw), f.cached.Load()
	if getters == nil || getters.rawType != rawType {
		getters = &pgConnGetters{rawType, lookUpPgConnGetters(rawType)}
		f.cached.Store(getters)
	}
	if getters.functions == nil {
		return nil
	}
	value := reflect.ValueOf(raw)
	for _, function := range getters.functions {
		if value = function.Call([]reflect.Value{value})[0]; value.IsNil() {
			return nil
		}
	}
	found, _ := reflect.TypeAssert[pgConn](value)
	return found
}

// lookUpPgConnGetters names each method by a constant, or the linker would keep every exported method of the program.
func lookUpPgConnGetters(rawType reflect.Type) []reflect.Value {
	if rawType == nil {
		return nil
	}
	outer, found := rawType.MethodByName("Conn")
	if !found || !isPointerGetter(outer.Type) {
		return nil
	}
	inner, found := outer.Type.Out(0).MethodByName("PgConn")
	if !found || !isPointerGetter(inner.Type) {
		return nil
	}
	return []reflect.Value{outer.Func, inner.Func}
}

// isPointerGetter reports whether method takes only its receiver, and returns one pointer.
func isPointerGetter(method reflect.Type) bool {
	return method.NumIn() == 1 && method.NumOut() == 1 && method.Out(0).Kind() == reflect.Pointer
}
