package wide

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/watertight-go/hull"
	"github.com/watertight-go/hull/bench/internal/fixture"
	"github.com/watertight-go/hull/hullpgx"
	"github.com/watertight-go/hull/hullsql"
	"github.com/watertight-go/hull/internal/testutil/pgtest"
)

func BenchmarkSQL(b *testing.B) {
	server := fixture.Must(pgtest.Start())
	defer func() { fixture.Check(server.Stop()) }()
	pool := fixture.Must(sql.Open("pgx", server.URL))
	defer func() { fixture.Check(pool.Close()) }()
	query := func(db *sql.DB) func() error {
		return func() error { return db.QueryRowContext(b.Context(), "select 1").Scan(new(int)) }
	}
	scan := func(db *sql.DB) func() error {
		return func() error {
			rows := fixture.Must(db.QueryContext(b.Context(), "select n, 'row ' || n from generate_series(1, 10000) n"))
			var n int
			var text string
			for rows.Next() {
				fixture.Check(rows.Scan(&n, &text))
			}
			return rows.Err()
		}
	}
	wrapped := hullsql.Wrap(newCompartments(b, 1, hull.Config{})[0], pool)
	runParallel(b, "one row/bare", 1, query(pool))
	runParallel(b, "one row/hull", 1, query(wrapped))
	runParallel(b, "10000 rows/bare", 1, scan(pool))
	runParallel(b, "10000 rows/hull", 1, scan(wrapped))
}

func BenchmarkPgx(b *testing.B) {
	server := fixture.Must(pgtest.Start())
	defer func() { fixture.Check(server.Stop()) }()
	pool := fixture.Must(pgxpool.New(b.Context(), server.URL))
	defer pool.Close()
	run := func(name string, query func(context.Context, string, ...any) (pgx.Rows, error)) {
		for _, rowCount := range []int{1, 10000} {
			runParallel(b, fmt.Sprintf("%d rows/%s", rowCount, name), 1, func() error {
				rows, _ := query(b.Context(), "select n, 'row ' || n from generate_series(1, $1::int) n", rowCount)
				return discardResult(pgx.ForEachRow(rows, []any{new(int), new(string)}, func() error { return nil }))
			})
		}
	}
	run("bare", pool.Query)
	run("hull", hullpgx.Wrap(newCompartments(b, 1, hull.Config{})[0], pool).Query)
}

// BenchmarkSQLStatements varies the number and the length of the statements, through both adapters.
func BenchmarkSQLStatements(b *testing.B) {
	server := fixture.Must(pgtest.Start())
	defer func() { fixture.Check(server.Stop()) }()
	db, pool := fixture.Must(sql.Open("pgx", server.URL)), fixture.Must(pgxpool.New(b.Context(), server.URL))
	defer func() { pool.Close(); fixture.Check(db.Close()) }()
	var columns strings.Builder
	for i := range 80 {
		fmt.Fprintf(&columns, `, orders.id as "orders_%s_id"`, formatName(i))
	}
	for _, test := range []struct {
		name, format string
		count        int
	}{
		{"short", "select 1 as %s_id", 1},
		{"short", "select 1 as %s_id", 400}, // within pgx's statement cache
		{"80-columns", "select 1 as %s_id" + columns.String() + " from (select 1 as id) orders where false", 1},
		{"5000-literals", "select 1 as %s_id where 1 in (" + strings.Repeat("1234567, ", 5000) + "1)", 1},
	} {
		var statements []string
		for i := range test.count {
			statements = append(statements, fmt.Sprintf(test.format, formatName(i)))
		}
		name, c := fmt.Sprintf("%s-%d", test.name, test.count), newCompartments(b, 2, hull.Config{})
		wrappedDB, wrappedPool := hullsql.Wrap(c[0], db), hullpgx.Wrap(c[1], pool)
		runInTurn(b, name+"/sql-bare", statements, func(s string) error { return discardResult(db.ExecContext(b.Context(), s)) })
		runInTurn(b, name+"/sql-hull", statements, func(s string) error { return discardResult(wrappedDB.ExecContext(b.Context(), s)) })
		runInTurn(b, name+"/pgx-bare", statements, func(s string) error { return discardResult(pool.Exec(b.Context(), s)) })
		runInTurn(b, name+"/pgx-hull", statements, func(s string) error { return discardResult(wrappedPool.Exec(b.Context(), s)) })
	}
}

// pgxPool is what *pgxpool.Pool and *hullpgx.Pool have in common.
type pgxPool interface {
	Begin(context.Context) (pgx.Tx, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

// BenchmarkPgxBulk measures calls that consist of many statements or rows.
func BenchmarkPgxBulk(b *testing.B) {
	server := fixture.Must(pgtest.Start())
	defer func() { fixture.Check(server.Stop()) }()
	ctx := b.Context()
	bare := fixture.Must(pgxpool.New(ctx, server.URL))
	defer bare.Close()
	fixture.Must(bare.Exec(ctx, "create unlogged table numbers (n int)"))
	runBoth := func(name string, call func(pgxPool) error) {
		wrapped := hullpgx.Wrap(newCompartments(b, 1, hull.Config{})[0], bare)
		runParallel(b, name+"/bare", 1, func() error { return call(bare) })
		runParallel(b, name+"/hull", 1, func() error { return call(wrapped) })
	}
	runBoth("transaction-10", func(pool pgxPool) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			for range 10 {
				fixture.Check(tx.QueryRow(ctx, "select 1").Scan(new(int)))
			}
			return nil
		})
	})
	runBoth("batch-1000", func(pool pgxPool) error {
		var batch pgx.Batch
		for i := range 1000 {
			batch.Queue("select $1::int", i)
		}
		results := pool.SendBatch(ctx, &batch)
		for range batch.Len() {
			fixture.Check(results.QueryRow().Scan(new(int)))
		}
		return results.Close()
	})
	rows := make([][]any, 10_000)
	for i := range rows {
		rows[i] = []any{i}
	}
	runBoth("copy-10000", func(pool pgxPool) error {
		return discardResult(pool.CopyFrom(ctx, pgx.Identifier{"numbers"}, []string{"n"}, pgx.CopyFromRows(rows)))
	})
}
