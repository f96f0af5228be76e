-- The truth: one signed log for each run of each node.
CREATE TABLE origins (
    id INTEGER PRIMARY KEY,
    node BLOB NOT NULL,
    incarnation INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    hash BLOB NOT NULL,
    clock INTEGER NOT NULL,
    UNIQUE (node, incarnation)
) STRICT;

CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    origin INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    clock INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    payload BLOB NOT NULL,
    signature BLOB NOT NULL,
    body_hash BLOB,
    salt BLOB,
    body TEXT,
    UNIQUE (origin, seq)
) STRICT;

-- This node's own invitations. They are not replicated.
CREATE TABLE tickets (
    secret_hash BLOB PRIMARY KEY,
    role TEXT NOT NULL,
    expires_ms INTEGER NOT NULL,
    uses_left INTEGER NOT NULL,
    -- The addresses that its guests may write to, with spaces between.
    addressees TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The guests that this node has now. They are not replicated either.
CREATE TABLE guests (
    node BLOB PRIMARY KEY,
    ticket BLOB NOT NULL,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    messages INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- The keys of remote clients. They are not replicated either.
CREATE TABLE passes (key BLOB PRIMARY KEY, expires_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The agent sessions seen here, and the command that continues each, both as JSON. They are not replicated either.
CREATE TABLE sessions (id TEXT PRIMARY KEY, seen_ms INTEGER NOT NULL, about TEXT NOT NULL, words TEXT NOT NULL) STRICT;

-- `model`: the one that made the vectors. `restored`: this is a backup that no node has opened yet.
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- All that follows is projected from the entries.
CREATE TABLE messages (
    n INTEGER PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE,
    conversation INTEGER NOT NULL,
    clock INTEGER NOT NULL,
    from_node BLOB NOT NULL,
    from_who TEXT NOT NULL,
    from_agent TEXT,
    to_node BLOB NOT NULL,
    to_who TEXT NOT NULL,
    to_agent TEXT,
    workspace TEXT,
    kind TEXT,
    trace TEXT,
    branch TEXT,
    cwd TEXT,
    created_ms INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    body_entry INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued',
    -- The entry with the delivery step that gives the status.
    step_entry INTEGER,
    -- It waits to be collected, and so is no concern of the bus.
    inbox INTEGER NOT NULL DEFAULT false,
    -- Its node wrote it after being removed.
    void INTEGER NOT NULL DEFAULT false
) STRICT;
CREATE INDEX messages_by_conversation ON messages (conversation, clock, id, void);
CREATE INDEX messages_by_addressee ON messages (to_node, to_who, clock, id);
CREATE INDEX messages_by_time ON messages (created_ms);
CREATE INDEX messages_by_trace ON messages (trace, clock) WHERE trace IS NOT NULL;
CREATE INDEX messages_queued ON messages (to_node, to_who, n) WHERE status = 'queued';
CREATE INDEX messages_to_type ON messages (to_node, n) WHERE status = 'queued' AND NOT inbox;

-- What later entries say of a message. They may arrive before it. Steps and edits count only from the addressee's node.
CREATE TABLE amendments (
    message INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    author BLOB NOT NULL,
    clock INTEGER NOT NULL,
    kind TEXT NOT NULL,
    -- For a step, its status's place in their order.
    rank INTEGER,
    inbox INTEGER NOT NULL,
    PRIMARY KEY (message, entry)
) STRICT, WITHOUT ROWID;

-- Each body as `words.rs` folds it, under the message's `n`. No text is kept here, and a deletion leaves no trace.
CREATE VIRTUAL TABLE words USING fts5 (body, content = '', tokenize = "ascii tokenchars '+#'");
INSERT INTO words (words, rank) VALUES ('secure-delete', 1);

-- The embedding of each part of a body, as sqlite-vec's int8 vector. `start` is the part's first byte.
CREATE TABLE vectors (id INTEGER PRIMARY KEY, n INTEGER NOT NULL, start INTEGER NOT NULL, vector BLOB NOT NULL) STRICT;
CREATE INDEX vectors_by_message ON vectors (n);
-- For 256 vectors at a time, each one's `n` and its signs as bits.
CREATE TABLE sketches (page INTEGER PRIMARY KEY, slots BLOB NOT NULL) STRICT;
-- The ranges of `n` that are still to be embedded. The last is endless, so that a send need not write here.
CREATE TABLE backlog (first INTEGER PRIMARY KEY, last INTEGER NOT NULL) STRICT;
INSERT INTO backlog VALUES (1, 9223372036854775807);

-- The latest entry on each subject of the roster: a profile or a name. Every admission and removal stays.
CREATE TABLE roster (
    author BLOB NOT NULL,
    subject TEXT NOT NULL,
    clock INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    PRIMARY KEY (author, subject)
) STRICT, WITHOUT ROWID;
