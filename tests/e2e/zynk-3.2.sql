-- The tables of a zynk 3.2 store that an import reads, with made-up rows.
PRAGMA journal_mode = WAL;
CREATE TABLE _sqlx_migrations (version);
CREATE TABLE conversations (id, topic);
CREATE TABLE conversation_participants (id, agent_label, pane_id, terminal_id, agent_session_value);
CREATE TABLE messages (
    id, conversation_id, derived_parent_id, created_at, from_participant_id, to_participant_id, type, body, tab_id,
    branch, meta_json
);
CREATE TABLE delivery_events (message_id, seq, event_type, timestamp);

INSERT INTO conversations VALUES ('conv_00000000000000c1', 'the cart');
INSERT INTO conversation_participants VALUES
    ('p1', 'claude', 'w1:p1', 'term_a1', 'session-one'), ('p2', 'pane:w1:p2', 'w1:p2', NULL, NULL);
INSERT INTO messages VALUES
    ('msg_0000000000000001', 'conv_00000000000000c1', NULL, '2020-01-02T03:04:05Z', 'p1', 'p2', 'review',
     'Please check the totals', 'w1:t1', 'main', '{"trace_id":"pr-1"}'),
    ('msg_0000000000000002', 'conv_00000000000000c1', 'msg_0000000000000001', '2020-01-02T03:04:06Z', 'p2', 'p1', NULL,
     '', 'w1:t1', NULL, '{}');
INSERT INTO delivery_events VALUES ('msg_0000000000000001', 1, 'submitted', '2020-01-02T03:04:05Z');
