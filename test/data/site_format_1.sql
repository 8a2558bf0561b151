-- A site file of format 1. Every later release must open it.
PRAGMA application_id = 1346458187;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE sightings (
    slot_id INTEGER, stamp_ns INTEGER, source TEXT, state TEXT, confidence REAL, state_confidence REAL, sigma_m REAL,
    badly_parked INTEGER, corners TEXT, PRIMARY KEY (slot_id, stamp_ns, source)) WITHOUT ROWID;
INSERT INTO "sightings" VALUES(1,0,'test','vacant',0.9,0.95,0.05,0,'[[7.0, 3.0, 0.0], [9.5, 3.0, 0.0], [9.5, 8.0, 0.0], [7.0, 8.0, 0.0]]');
INSERT INTO "sightings" VALUES(1,1000000000,'test','vacant',0.9,0.95,0.05,0,'[[7.0, 3.0, 0.0], [9.5, 3.0, 0.0], [9.5, 8.0, 0.0], [7.0, 8.0, 0.0]]');
INSERT INTO "sightings" VALUES(1,2000000000,'test','vacant',0.9,0.95,0.05,0,'[[7.0, 3.0, 0.0], [9.5, 3.0, 0.0], [9.5, 8.0, 0.0], [7.0, 8.0, 0.0]]');
CREATE TABLE site (frame TEXT NOT NULL, last_id INTEGER NOT NULL);
INSERT INTO "site" VALUES('map',1);
CREATE TABLE slots (
    id INTEGER PRIMARY KEY, corners TEXT NOT NULL, depth_measured INTEGER, weight REAL, depth_weight REAL,
    scatter_m2 REAL, surveyed INTEGER, sightings INTEGER, support REAL, doubt REAL, last_seen_ns INTEGER,
    occupied REAL, vacant REAL, state_stamp_ns INTEGER, astride REAL);
INSERT INTO "slots" VALUES(1,'[[7.0, 3.0, 0.0], [9.5, 3.0, 0.0], [9.5, 8.0, 0.0], [7.0, 8.0, 0.0]]',0,2.7,2.70000000000000031641e-02,0.0,0,3,2.7,0.0,2000000000,0.0,1.90660590731345602755e+00,2000000000,0.0);
COMMIT;
