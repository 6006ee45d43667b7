BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE hpsearch_leases (
	study VARCHAR(32) NOT NULL, 
	number INTEGER NOT NULL, 
	owner VARCHAR(32), 
	epoch INTEGER NOT NULL, 
	expires DOUBLE NOT NULL, 
	needs BIGINT NOT NULL, 
	history TEXT NOT NULL, 
	PRIMARY KEY (study, number)
);
INSERT INTO "hpsearch_leases" VALUES('bad58686fd094df4bb71db92044f587d',6,NULL,1,1.79820674541398859021e+09,0,'{"attributes":{"oom_recoveries":0,"restarts":0,"resumed_from_step":0,"optimizer_steps":8,"device":"cpu","host":"localhost","memory_limit_mb":200.0,"probe_seconds":0.148,"precision":"fp32","hpsearch:confusion":[[0,0,17],[1,0,6],[1,1,9]],"micro_batch":16,"micro_batch_positions":16,"peak_memory_mb":3.2,"train_seconds":0.0563,"examples_per_second":2274.9,"val_loss":0.604395180940628,"best_epoch":1},"story":["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt).","Paused; the last checkpoint is at step 8."],"knowledge":{"fits":16,"fails":null,"attempts":0,"train":null,"validation":null,"patience":10},"capacity":209715200,"lesson":{"setting":"cpu 209715200 fp32","fits":16,"fails":null},"precision":"fp32","processes":1,"checkpoint_step":8,"stalls":0,"first_error":"","first_traceback":""}');
INSERT INTO "hpsearch_leases" VALUES('b4bdbe3d8a6846fab17bf2cc203acca9',6,NULL,1,1.79820675772898912431e+09,0,'{"attributes":{"oom_recoveries":0,"restarts":0,"resumed_from_step":0,"optimizer_steps":0,"device":"cpu","host":"localhost","memory_limit_mb":200.0,"micro_batch":1,"last_process_began_at":0},"story":["Paused; the last checkpoint is at step 0."],"knowledge":{"fits":0,"fails":null,"attempts":0,"train":null,"validation":null,"patience":10},"capacity":209715200,"lesson":null,"precision":null,"processes":1,"checkpoint_step":0,"stalls":0,"first_error":"","first_traceback":""}');
CREATE TABLE hpsearch_studies (
	study VARCHAR(32) NOT NULL, 
	definition TEXT NOT NULL, 
	PRIMARY KEY (study)
);
INSERT INTO "hpsearch_studies" VALUES('bad58686fd094df4bb71db92044f587d','{"format":1,"uuid":"bad58686fd094df4bb71db92044f587d","folder":"task-bad58686","config":{"name":"task","trials":7,"timeout":null,"seed":0,"metric":null,"direction":null,"sampler":"tpe","pruner":"median","task":"/PROJECT/user.py:Points","objective":null,"precision":"fp32","max_micro_batch":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"data":null,"params":{},"start":[{"width":8,"learning_rate":0.01},{"width":16,"learning_rate":0.01},{"width":8,"learning_rate":0.008},{"width":16,"learning_rate":0.008},{"width":8,"learning_rate":0.0001},{"width":100000000,"learning_rate":0.001},{"width":16,"learning_rate":0.009}],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{"batch_size":{"default":16,"kind":"int","first":null,"words":["full"],"at_least":1.0,"above":null,"at_most":null,"below":null},"epochs":{"default":3,"kind":"int","first":null,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"optimizer":{"default":"adamw","kind":"word","first":"adamw","words":["adamw","adam","sgd","muon"],"at_least":null,"above":null,"at_most":null,"below":null},"learning_rate":{"default":{"low":0.0001,"high":0.01,"log":true},"kind":"float","first":0.001,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"weight_decay":{"default":0.01,"kind":"float","first":null,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"max_grad_norm":{"default":1.0,"kind":"float","first":1.0,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"warmup_fraction":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":1.0,"below":null},"schedule":{"default":"cosine","kind":"word","first":"cosine","words":["cosine","exponential","constant"],"at_least":null,"above":null,"at_most":null,"below":null},"decay_rate":{"default":0.9,"kind":"float","first":0.9,"words":[],"at_least":null,"above":0.0,"at_most":1.0,"below":null},"width":{"default":[8,16,100000000],"kind":"int","first":null,"words":[],"at_least":null,"above":null,"at_most":null,"below":null}},"size_parameters":["width"],"metric":"accuracy","direction":"maximize","examples_per_epoch":null,"labels":[],"alphabet":null,"data_fingerprint":"e3b0c44298fc1c14","sources":{"user.py":"6f1f64f4f8397ed0"},"packages":{"colorlog":"6.12.0","hpsearch":"0.1.0","numpy":"2.4.6","optuna":"5.1.0","packaging":"26.4","torch":"2.13.0+cpu"},"summary":"","warnings":[]},"space":{"batch_size":16,"epochs":3,"optimizer":"adamw","learning_rate":{"low":0.0001,"high":0.01,"log":true,"step":null},"weight_decay":0.01,"max_grad_norm":1.0,"warmup_fraction":0.1,"schedule":"cosine","decay_rate":0.9,"width":[8,16,100000000]},"starts":[{"width":8,"learning_rate":0.01},{"width":16,"learning_rate":0.01},{"width":8,"learning_rate":0.008},{"width":16,"learning_rate":0.008},{"width":8,"learning_rate":0.0001},{"width":100000000,"learning_rate":0.001},{"width":16,"learning_rate":0.009}],"inherited":[],"budget":7}');
INSERT INTO "hpsearch_studies" VALUES('b4bdbe3d8a6846fab17bf2cc203acca9','{"format":1,"uuid":"b4bdbe3d8a6846fab17bf2cc203acca9","folder":"objective-b4bdbe3d","config":{"name":"objective","trials":7,"timeout":null,"seed":0,"metric":null,"direction":"minimize","sampler":"tpe","pruner":"median","task":null,"objective":"/PROJECT/user.py:objective","precision":"auto","max_micro_batch":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"data":null,"params":{},"start":[{"x":0.4,"megabytes":1},{"x":0.3,"megabytes":1},{"x":0.5,"megabytes":1},{"x":0.6,"megabytes":1},{"x":2.0,"megabytes":1},{"x":0.0,"megabytes":4000},{"x":0.1,"megabytes":1}],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{},"size_parameters":[],"metric":"value","direction":"minimize","examples_per_epoch":null,"labels":[],"alphabet":null,"data_fingerprint":"e3b0c44298fc1c14","sources":{"user.py":"6f1f64f4f8397ed0"},"packages":{"colorlog":"6.12.0","hpsearch":"0.1.0","numpy":"2.4.6","optuna":"5.1.0","packaging":"26.4","torch":"2.13.0+cpu"},"summary":"","warnings":[]},"space":{},"starts":[{"x":0.4,"megabytes":1},{"x":0.3,"megabytes":1},{"x":0.5,"megabytes":1},{"x":0.6,"megabytes":1},{"x":2.0,"megabytes":1},{"x":0.0,"megabytes":4000},{"x":0.1,"megabytes":1}],"inherited":[],"budget":7}');
INSERT INTO "hpsearch_studies" VALUES('00926d4a7fb540dcb72959828797775f','{"format":1,"uuid":"00926d4a7fb540dcb72959828797775f","folder":"cnn-00926d4a","config":{"name":"cnn","trials":2,"timeout":null,"seed":0,"metric":null,"direction":null,"sampler":"tpe","pruner":"median","task":null,"objective":null,"precision":"fp32","max_micro_batch":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"data":{"sequence_column":null,"label_column":null,"id_column":null,"group_column":null,"label_pattern":null,"group_pattern":null,"labels":null,"encoding":null,"sheet":null,"train":"/PROJECT/reads.csv","validation":null,"test":null,"alphabet":"auto","max_length":null,"long_records":"crop","max_validation":50000,"class_weights":"none"},"params":{"filters":12,"kernel_size":5,"num_layers":2,"batch_size":16,"epochs":6},"start":[],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{"batch_size":{"default":[8,16,32],"kind":"int","first":16,"words":["full"],"at_least":1.0,"above":null,"at_most":null,"below":null},"epochs":{"default":37,"kind":"int","first":37,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"optimizer":{"default":"muon","kind":"word","first":"muon","words":["adamw","adam","sgd","muon"],"at_least":null,"above":null,"at_most":null,"below":null},"learning_rate":{"default":{"low":0.002,"high":0.01,"log":true},"kind":"float","first":0.006,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"weight_decay":{"default":{"low":0.02,"high":0.3,"log":true},"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"max_grad_norm":{"default":1.0,"kind":"float","first":1.0,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"warmup_fraction":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":1.0,"below":null},"schedule":{"default":"cosine","kind":"word","first":"cosine","words":["cosine","exponential","constant"],"at_least":null,"above":null,"at_most":null,"below":null},"decay_rate":{"default":0.9,"kind":"float","first":0.9,"words":[],"at_least":null,"above":0.0,"at_most":1.0,"below":null},"filters":{"default":[],"kind":"int","first":12,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"kernel_size":{"default":[9,13,17],"kind":"int","first":13,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"num_layers":{"default":{"low":1,"high":3},"kind":"int","first":2,"words":[],"at_least":0.0,"above":null,"at_most":1000.0,"below":null},"dilation_rate":{"default":2,"kind":"int","first":2,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"first_dilated_layer":{"default":1,"kind":"int","first":1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"bottleneck_factor":{"default":0.5,"kind":"float","first":0.5,"words":[],"at_least":null,"above":0.0,"at_most":null,"below":null},"pooling":{"default":["max","both"],"kind":"word","first":"max","words":["max","mean","both"],"at_least":null,"above":null,"at_most":null,"below":null},"dropout":{"default":{"low":0,"high":0.3},"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":1.0},"mutation_rate":{"default":{"low":0,"high":0.15},"kind":"float","first":0.08,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":1.0},"label_smoothing":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":1.0},"norm":{"default":"layer","kind":"word","first":"layer","words":["layer","batch"],"at_least":null,"above":null,"at_most":null,"below":null},"reverse_complement":{"default":false,"kind":"bool","first":false,"words":[],"at_least":null,"above":null,"at_most":null,"below":null}},"size_parameters":["filters","kernel_size","num_layers","bottleneck_factor","norm"],"metric":"accuracy","direction":"maximize","examples_per_epoch":null,"labels":["alpha","beta","delta","gamma"],"alphabet":"dna","data_fingerprint":"dd88ecdccc4d716f1d1a629e8a4a7ab3","sources":{},"packages":{"hpsearch":"0.1.0","numpy":"2.4.6","torch":"2.13.0+cpu"},"summary":"112 train, 32 validation, 16 test records; 4 classes; dna","warnings":[]},"space":{"batch_size":16,"epochs":6,"optimizer":"muon","learning_rate":{"low":0.002,"high":0.01,"log":true,"step":null},"weight_decay":{"low":0.02,"high":0.3,"log":true,"step":null},"max_grad_norm":1.0,"warmup_fraction":0.1,"schedule":"cosine","decay_rate":0.9,"filters":12,"kernel_size":5,"num_layers":2,"dilation_rate":2,"first_dilated_layer":1,"bottleneck_factor":0.5,"pooling":["max","both"],"dropout":{"low":0.0,"high":0.3,"log":false,"step":null},"mutation_rate":{"low":0.0,"high":0.15,"log":false,"step":null},"label_smoothing":0.1,"norm":"layer","reverse_complement":false},"starts":[],"inherited":[],"budget":2}');
CREATE TABLE hpsearch_version (
	format INTEGER NOT NULL, 
	PRIMARY KEY (format)
);
INSERT INTO "hpsearch_version" VALUES(1);
CREATE TABLE hpsearch_workers (
	id VARCHAR(32) NOT NULL, 
	study VARCHAR(32) NOT NULL, 
	host TEXT NOT NULL, 
	pid_space TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	device TEXT NOT NULL, 
	capacity BIGINT NOT NULL, 
	trial INTEGER, 
	activity TEXT NOT NULL, 
	seen DOUBLE NOT NULL, 
	stop BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'task');
INSERT INTO "studies" VALUES(2,'objective');
INSERT INTO "studies" VALUES(3,'cnn');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MAXIMIZE',1,0);
INSERT INTO "study_directions" VALUES(2,'MINIMIZE',2,0);
INSERT INTO "study_directions" VALUES(3,'MAXIMIZE',3,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_system_attributes" VALUES(1,1,'study:metric_names','["accuracy"]');
INSERT INTO "study_system_attributes" VALUES(2,2,'study:metric_names','["value"]');
INSERT INTO "study_system_attributes" VALUES(3,3,'study:metric_names','["accuracy"]');
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'hpsearch_uuid','"bad58686fd094df4bb71db92044f587d"');
INSERT INTO "study_user_attributes" VALUES(2,1,'metric','"accuracy"');
INSERT INTO "study_user_attributes" VALUES(3,1,'labels','[]');
INSERT INTO "study_user_attributes" VALUES(4,1,'fixed_params','{"batch_size": 16, "epochs": 3, "optimizer": "adamw", "weight_decay": 0.01, "max_grad_norm": 1.0, "warmup_fraction": 0.1, "schedule": "cosine", "decay_rate": 0.9}');
INSERT INTO "study_user_attributes" VALUES(5,2,'hpsearch_uuid','"b4bdbe3d8a6846fab17bf2cc203acca9"');
INSERT INTO "study_user_attributes" VALUES(6,2,'metric','"value"');
INSERT INTO "study_user_attributes" VALUES(7,2,'labels','[]');
INSERT INTO "study_user_attributes" VALUES(8,2,'fixed_params','{}');
INSERT INTO "study_user_attributes" VALUES(9,3,'hpsearch_uuid','"00926d4a7fb540dcb72959828797775f"');
INSERT INTO "study_user_attributes" VALUES(10,3,'metric','"accuracy"');
INSERT INTO "study_user_attributes" VALUES(11,3,'labels','["alpha", "beta", "delta", "gamma"]');
INSERT INTO "study_user_attributes" VALUES(12,3,'fixed_params','{"batch_size": 16, "epochs": 6, "optimizer": "muon", "max_grad_norm": 1.0, "warmup_fraction": 0.1, "schedule": "cosine", "decay_rate": 0.9, "filters": 12, "kernel_size": 5, "num_layers": 2, "dilation_rate": 2, "first_dilated_layer": 1, "bottleneck_factor": 0.5, "label_smoothing": 0.1, "norm": "layer", "reverse_complement": false}');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_intermediate_values" VALUES(1,1,1,0.875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(2,1,2,0.96875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(3,1,3,0.96875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(4,2,1,0.6875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(5,2,2,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(6,2,3,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(7,3,1,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(8,3,2,0.84375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(9,3,3,0.84375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(10,4,1,0.5625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(11,4,2,0.65625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(12,4,3,0.6875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(13,5,1,0.375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(14,7,1,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(15,8,0,1.1600000000000001421e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(16,8,1,0.66,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(17,8,2,4.93333333333333345915e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(18,9,0,1.09,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(19,9,1,0.59,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(20,9,2,4.23333333333333339254e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(21,10,0,1.25,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(22,10,1,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(23,10,2,5.83333333333333259318e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(24,11,0,1.35999999999999987565e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(25,11,1,0.86,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(26,11,2,6.93333333333333357018e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(27,12,0,5.0,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(28,14,0,1.01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(29,15,1,0.34375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(30,15,2,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(31,15,3,0.625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(32,15,4,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(33,15,5,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(34,15,6,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(35,16,1,0.25,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(36,16,2,0.5625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(37,16,3,0.375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(38,16,4,0.65625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(39,16,5,0.71875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(40,16,6,0.8125,'FINITE');
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'learning_rate',0.01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(2,1,'width',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(3,2,'learning_rate',0.01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(4,2,'width',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(5,3,'learning_rate',0.008,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(6,3,'width',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(7,4,'learning_rate',0.008,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(8,4,'width',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(9,5,'learning_rate',0.0001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(10,5,'width',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(11,6,'learning_rate',0.001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(12,6,'width',2.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(13,7,'learning_rate',0.009,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(14,7,'width',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(15,8,'x',0.4,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(16,8,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(17,9,'x',0.3,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(18,9,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(19,10,'x',0.5,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(20,10,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(21,11,'x',0.6,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(22,11,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(23,12,'x',2.0,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(24,12,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(25,13,'x',0.0,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(26,13,'megabytes',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(27,14,'x',0.1,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(28,14,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(29,15,'learning_rate',0.006,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.002, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(30,15,'weight_decay',0.1,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.02, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(31,15,'pooling',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["max", "both"]}}');
INSERT INTO "trial_params" VALUES(32,15,'dropout',0.1,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.3, "log": false}}');
INSERT INTO "trial_params" VALUES(33,15,'mutation_rate',0.08,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.15, "log": false}}');
INSERT INTO "trial_params" VALUES(34,16,'learning_rate',9.83911847104171517763e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.002, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(35,16,'weight_decay',4.58010289439392814792e-02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.02, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(36,16,'pooling',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["max", "both"]}}');
INSERT INTO "trial_params" VALUES(37,16,'dropout',1.41678239049864346243e-01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.3, "log": false}}');
INSERT INTO "trial_params" VALUES(38,16,'mutation_rate',1.21192276277284932683e-01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.15, "log": false}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_system_attributes" VALUES(1,1,'fixed_params','{"width": 8, "learning_rate": 0.01}');
INSERT INTO "trial_system_attributes" VALUES(2,1,'hpsearch:start','"{\"learning_rate\": 0.01, \"width\": 8}"');
INSERT INTO "trial_system_attributes" VALUES(3,1,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(4,1,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(5,1,'hpsearch:confusion','[[0, 0, 16], [0, 1, 1], [1, 1, 15]]');
INSERT INTO "trial_system_attributes" VALUES(6,2,'fixed_params','{"width": 16, "learning_rate": 0.01}');
INSERT INTO "trial_system_attributes" VALUES(7,2,'hpsearch:start','"{\"learning_rate\": 0.01, \"width\": 16}"');
INSERT INTO "trial_system_attributes" VALUES(8,2,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(9,2,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(10,2,'hpsearch:confusion','[[0, 0, 14], [0, 1, 3], [1, 0, 3], [1, 1, 12]]');
INSERT INTO "trial_system_attributes" VALUES(11,3,'fixed_params','{"width": 8, "learning_rate": 0.008}');
INSERT INTO "trial_system_attributes" VALUES(12,3,'hpsearch:start','"{\"learning_rate\": 0.008, \"width\": 8}"');
INSERT INTO "trial_system_attributes" VALUES(13,3,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(14,3,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(15,3,'hpsearch:confusion','[[0, 0, 13], [0, 1, 4], [1, 0, 1], [1, 1, 14]]');
INSERT INTO "trial_system_attributes" VALUES(16,4,'fixed_params','{"width": 16, "learning_rate": 0.008}');
INSERT INTO "trial_system_attributes" VALUES(17,4,'hpsearch:start','"{\"learning_rate\": 0.008, \"width\": 16}"');
INSERT INTO "trial_system_attributes" VALUES(18,4,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(19,4,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(20,4,'hpsearch:confusion','[[0, 0, 13], [0, 1, 4], [1, 0, 6], [1, 1, 9]]');
INSERT INTO "trial_system_attributes" VALUES(21,5,'fixed_params','{"width": 8, "learning_rate": 0.0001}');
INSERT INTO "trial_system_attributes" VALUES(22,5,'hpsearch:start','"{\"learning_rate\": 0.0001, \"width\": 8}"');
INSERT INTO "trial_system_attributes" VALUES(23,5,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(24,5,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(25,5,'hpsearch:confusion','[[0, 0, 1], [0, 1, 16], [1, 0, 4], [1, 1, 11]]');
INSERT INTO "trial_system_attributes" VALUES(26,6,'fixed_params','{"width": 100000000, "learning_rate": 0.001}');
INSERT INTO "trial_system_attributes" VALUES(27,6,'hpsearch:start','"{\"learning_rate\": 0.001, \"width\": 100000000}"');
INSERT INTO "trial_system_attributes" VALUES(28,6,'hpsearch:story','["Does not fit: needs about 12.7 GB for one example, and the limit is 200 MB."]');
INSERT INTO "trial_system_attributes" VALUES(29,6,'constraints:does_not_fit','1.0');
INSERT INTO "trial_system_attributes" VALUES(30,7,'fixed_params','{"width": 16, "learning_rate": 0.009}');
INSERT INTO "trial_system_attributes" VALUES(31,7,'hpsearch:start','"{\"learning_rate\": 0.009, \"width\": 16}"');
INSERT INTO "trial_system_attributes" VALUES(32,7,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt).", "Paused; the last checkpoint is at step 8."]');
INSERT INTO "trial_system_attributes" VALUES(33,7,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(34,7,'hpsearch:confusion','[[0, 0, 17], [1, 0, 6], [1, 1, 9]]');
INSERT INTO "trial_system_attributes" VALUES(35,8,'fixed_params','{"x": 0.4, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(36,8,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.4}"');
INSERT INTO "trial_system_attributes" VALUES(37,8,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(38,9,'fixed_params','{"x": 0.3, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(39,9,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.3}"');
INSERT INTO "trial_system_attributes" VALUES(40,9,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(41,10,'fixed_params','{"x": 0.5, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(42,10,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.5}"');
INSERT INTO "trial_system_attributes" VALUES(43,10,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(44,11,'fixed_params','{"x": 0.6, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(45,11,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.6}"');
INSERT INTO "trial_system_attributes" VALUES(46,11,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(47,12,'fixed_params','{"x": 2.0, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(48,12,'hpsearch:start','"{\"megabytes\": 1, \"x\": 2.0}"');
INSERT INTO "trial_system_attributes" VALUES(49,12,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(50,13,'fixed_params','{"x": 0.0, "megabytes": 4000}');
INSERT INTO "trial_system_attributes" VALUES(51,13,'hpsearch:start','"{\"megabytes\": 4000, \"x\": 0.0}"');
INSERT INTO "trial_system_attributes" VALUES(52,13,'hpsearch:story','["Does not fit: needs about 4,000 MB for one example, and the limit is 200 MB."]');
INSERT INTO "trial_system_attributes" VALUES(53,13,'constraints:does_not_fit','1.0');
INSERT INTO "trial_system_attributes" VALUES(54,14,'fixed_params','{"x": 0.1, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(55,14,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.1}"');
INSERT INTO "trial_system_attributes" VALUES(56,14,'hpsearch:story','["Paused; the last checkpoint is at step 0."]');
INSERT INTO "trial_system_attributes" VALUES(57,15,'fixed_params','{"learning_rate": 0.006, "weight_decay": 0.1, "pooling": "max", "dropout": 0.1, "mutation_rate": 0.08}');
INSERT INTO "trial_system_attributes" VALUES(58,15,'hpsearch:start','"{\"dropout\": 0.1, \"learning_rate\": 0.006, \"mutation_rate\": 0.08, \"pooling\": \"max\", \"weight_decay\": 0.1}"');
INSERT INTO "trial_system_attributes" VALUES(59,15,'hpsearch:story','["Probe: the worst micro-batch, 16 examples (658 positions), fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(60,15,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 658, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(61,15,'hpsearch:confusion','[[0, 0, 5], [0, 1, 1], [0, 2, 2], [1, 0, 1], [1, 1, 6], [1, 2, 1], [2, 1, 2], [2, 2, 6], [3, 3, 8]]');
INSERT INTO "trial_system_attributes" VALUES(62,16,'hpsearch:story','["Probe: the worst micro-batch, 16 examples (658 positions), fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(63,16,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 658, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(64,16,'hpsearch:confusion','[[0, 0, 8], [1, 0, 1], [1, 1, 5], [1, 2, 1], [1, 3, 1], [2, 0, 2], [2, 2, 6], [3, 2, 1], [3, 3, 7]]');
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(2,1,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(3,1,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(4,1,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(5,1,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(6,1,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(7,1,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(8,1,'probe_seconds','0.206');
INSERT INTO "trial_user_attributes" VALUES(9,1,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(10,1,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(11,1,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(12,1,'peak_memory_mb','3.2');
INSERT INTO "trial_user_attributes" VALUES(13,1,'train_seconds','0.1749');
INSERT INTO "trial_user_attributes" VALUES(14,1,'examples_per_second','1097.6');
INSERT INTO "trial_user_attributes" VALUES(15,1,'val_loss','0.5460321605205536');
INSERT INTO "trial_user_attributes" VALUES(16,1,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(17,1,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(18,2,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(19,2,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(20,2,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(21,2,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(22,2,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(23,2,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(24,2,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(25,2,'probe_seconds','0.211');
INSERT INTO "trial_user_attributes" VALUES(26,2,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(27,2,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(28,2,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(29,2,'peak_memory_mb','3.2');
INSERT INTO "trial_user_attributes" VALUES(30,2,'train_seconds','0.2127');
INSERT INTO "trial_user_attributes" VALUES(31,2,'examples_per_second','902.5');
INSERT INTO "trial_user_attributes" VALUES(32,2,'val_loss','0.5275936126708984');
INSERT INTO "trial_user_attributes" VALUES(33,2,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(34,2,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(35,3,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(36,3,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(37,3,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(38,3,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(39,3,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(40,3,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(41,3,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(42,3,'probe_seconds','0.222');
INSERT INTO "trial_user_attributes" VALUES(43,3,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(44,3,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(45,3,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(46,3,'peak_memory_mb','3.2');
INSERT INTO "trial_user_attributes" VALUES(47,3,'train_seconds','0.185');
INSERT INTO "trial_user_attributes" VALUES(48,3,'examples_per_second','1038.0');
INSERT INTO "trial_user_attributes" VALUES(49,3,'val_loss','0.581768810749054');
INSERT INTO "trial_user_attributes" VALUES(50,3,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(51,3,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(52,4,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(53,4,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(54,4,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(55,4,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(56,4,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(57,4,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(58,4,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(59,4,'probe_seconds','0.242');
INSERT INTO "trial_user_attributes" VALUES(60,4,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(61,4,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(62,4,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(63,4,'peak_memory_mb','3.2');
INSERT INTO "trial_user_attributes" VALUES(64,4,'train_seconds','0.1312');
INSERT INTO "trial_user_attributes" VALUES(65,4,'examples_per_second','1463.5');
INSERT INTO "trial_user_attributes" VALUES(66,4,'val_loss','0.6201797425746918');
INSERT INTO "trial_user_attributes" VALUES(67,4,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(68,4,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(69,5,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(70,5,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(71,5,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(72,5,'optimizer_steps','4');
INSERT INTO "trial_user_attributes" VALUES(73,5,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(74,5,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(75,5,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(76,5,'probe_seconds','0.17');
INSERT INTO "trial_user_attributes" VALUES(77,5,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(78,5,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(79,5,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(80,5,'peak_memory_mb','0.2');
INSERT INTO "trial_user_attributes" VALUES(81,5,'train_seconds','0.0661');
INSERT INTO "trial_user_attributes" VALUES(82,5,'examples_per_second','968.3');
INSERT INTO "trial_user_attributes" VALUES(83,5,'val_loss','0.7786835432052612');
INSERT INTO "trial_user_attributes" VALUES(84,5,'best_epoch','1');
INSERT INTO "trial_user_attributes" VALUES(85,5,'outcome','"pruned"');
INSERT INTO "trial_user_attributes" VALUES(86,6,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(87,6,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(88,6,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(89,6,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(90,6,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(91,6,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(92,6,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(93,6,'probe_seconds','0.109');
INSERT INTO "trial_user_attributes" VALUES(94,6,'needed_memory_mb','12970');
INSERT INTO "trial_user_attributes" VALUES(95,6,'outcome','"does_not_fit"');
INSERT INTO "trial_user_attributes" VALUES(96,6,'reason','"needs about 12.7 GB for one example, and the limit is 200 MB"');
INSERT INTO "trial_user_attributes" VALUES(97,7,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(98,7,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(99,7,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(100,7,'optimizer_steps','8');
INSERT INTO "trial_user_attributes" VALUES(101,7,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(102,7,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(103,7,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(104,7,'probe_seconds','0.148');
INSERT INTO "trial_user_attributes" VALUES(105,7,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(106,7,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(107,7,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(108,7,'peak_memory_mb','3.2');
INSERT INTO "trial_user_attributes" VALUES(109,7,'train_seconds','0.0563');
INSERT INTO "trial_user_attributes" VALUES(110,7,'examples_per_second','2274.9');
INSERT INTO "trial_user_attributes" VALUES(111,7,'val_loss','0.604395180940628');
INSERT INTO "trial_user_attributes" VALUES(112,7,'best_epoch','1');
INSERT INTO "trial_user_attributes" VALUES(113,8,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(114,8,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(115,8,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(116,8,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(117,8,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(118,8,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(119,8,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(120,8,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(121,8,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(122,8,'peak_memory_mb','0.8');
INSERT INTO "trial_user_attributes" VALUES(123,8,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(124,9,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(125,9,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(126,9,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(127,9,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(128,9,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(129,9,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(130,9,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(131,9,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(132,9,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(133,9,'peak_memory_mb','0.9');
INSERT INTO "trial_user_attributes" VALUES(134,9,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(135,10,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(136,10,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(137,10,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(138,10,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(139,10,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(140,10,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(141,10,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(142,10,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(143,10,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(144,10,'peak_memory_mb','0.8');
INSERT INTO "trial_user_attributes" VALUES(145,10,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(146,11,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(147,11,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(148,11,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(149,11,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(150,11,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(151,11,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(152,11,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(153,11,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(154,11,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(155,11,'peak_memory_mb','0.8');
INSERT INTO "trial_user_attributes" VALUES(156,11,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(157,12,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(158,12,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(159,12,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(160,12,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(161,12,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(162,12,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(163,12,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(164,12,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(165,12,'peak_memory_mb','0.8');
INSERT INTO "trial_user_attributes" VALUES(166,12,'outcome','"pruned"');
INSERT INTO "trial_user_attributes" VALUES(167,13,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(168,13,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(169,13,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(170,13,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(171,13,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(172,13,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(173,13,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(174,13,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(175,13,'needed_memory_mb','4000');
INSERT INTO "trial_user_attributes" VALUES(176,13,'outcome','"does_not_fit"');
INSERT INTO "trial_user_attributes" VALUES(177,13,'reason','"needs about 4,000 MB for one example, and the limit is 200 MB"');
INSERT INTO "trial_user_attributes" VALUES(178,14,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(179,14,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(180,14,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(181,14,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(182,14,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(183,14,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(184,14,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(185,14,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(186,14,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(187,15,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(188,15,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(189,15,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(190,15,'optimizer_steps','42');
INSERT INTO "trial_user_attributes" VALUES(191,15,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(192,15,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(193,15,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(194,15,'probe_seconds','0.098');
INSERT INTO "trial_user_attributes" VALUES(195,15,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(196,15,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(197,15,'micro_batch_positions','559');
INSERT INTO "trial_user_attributes" VALUES(198,15,'peak_memory_mb','3.2');
INSERT INTO "trial_user_attributes" VALUES(199,15,'train_seconds','0.2829');
INSERT INTO "trial_user_attributes" VALUES(200,15,'examples_per_second','2375.5');
INSERT INTO "trial_user_attributes" VALUES(201,15,'val_loss','1.2022191882133484');
INSERT INTO "trial_user_attributes" VALUES(202,15,'best_epoch','6');
INSERT INTO "trial_user_attributes" VALUES(203,15,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(204,16,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(205,16,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(206,16,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(207,16,'optimizer_steps','42');
INSERT INTO "trial_user_attributes" VALUES(208,16,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(209,16,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(210,16,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(211,16,'probe_seconds','0.104');
INSERT INTO "trial_user_attributes" VALUES(212,16,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(213,16,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(214,16,'micro_batch_positions','563');
INSERT INTO "trial_user_attributes" VALUES(215,16,'peak_memory_mb','2.9');
INSERT INTO "trial_user_attributes" VALUES(216,16,'train_seconds','0.3283');
INSERT INTO "trial_user_attributes" VALUES(217,16,'examples_per_second','2046.7');
INSERT INTO "trial_user_attributes" VALUES(218,16,'val_loss','1.2171099781990051');
INSERT INTO "trial_user_attributes" VALUES(219,16,'best_epoch','6');
INSERT INTO "trial_user_attributes" VALUES(220,16,'outcome','"complete"');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,0.96875,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,0.8125,'FINITE');
INSERT INTO "trial_values" VALUES(3,3,0,0.84375,'FINITE');
INSERT INTO "trial_values" VALUES(4,4,0,0.6875,'FINITE');
INSERT INTO "trial_values" VALUES(5,5,0,0.375,'FINITE');
INSERT INTO "trial_values" VALUES(6,8,0,1.60000000000000031086e-01,'FINITE');
INSERT INTO "trial_values" VALUES(7,9,0,0.09,'FINITE');
INSERT INTO "trial_values" VALUES(8,10,0,0.25,'FINITE');
INSERT INTO "trial_values" VALUES(9,11,0,0.36,'FINITE');
INSERT INTO "trial_values" VALUES(10,12,0,5.0,'FINITE');
INSERT INTO "trial_values" VALUES(11,15,0,0.78125,'FINITE');
INSERT INTO "trial_values" VALUES(12,16,0,0.8125,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2026-12-25 13:51:30.264700','2026-12-25 13:51:31.089334');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2026-12-25 13:51:31.156832','2026-12-25 13:51:32.034717');
INSERT INTO "trials" VALUES(3,2,1,'COMPLETE','2026-12-25 13:51:32.073616','2026-12-25 13:51:32.820530');
INSERT INTO "trials" VALUES(4,3,1,'COMPLETE','2026-12-25 13:51:32.853982','2026-12-25 13:51:33.457927');
INSERT INTO "trials" VALUES(5,4,1,'PRUNED','2026-12-25 13:51:33.474549','2026-12-25 13:51:33.819508');
INSERT INTO "trials" VALUES(6,5,1,'PRUNED','2026-12-25 13:51:33.835709','2026-12-25 13:51:34.377640');
INSERT INTO "trials" VALUES(7,6,1,'RUNNING','2026-12-25 13:51:38.543760',NULL);
INSERT INTO "trials" VALUES(8,0,2,'COMPLETE','2026-12-25 13:51:44.549844','2026-12-25 13:51:44.806091');
INSERT INTO "trials" VALUES(9,1,2,'COMPLETE','2026-12-25 13:51:44.820985','2026-12-25 13:51:45.116066');
INSERT INTO "trials" VALUES(10,2,2,'COMPLETE','2026-12-25 13:51:45.126167','2026-12-25 13:51:45.399018');
INSERT INTO "trials" VALUES(11,3,2,'COMPLETE','2026-12-25 13:51:45.410006','2026-12-25 13:51:45.683733');
INSERT INTO "trials" VALUES(12,4,2,'PRUNED','2026-12-25 13:51:45.693402','2026-12-25 13:51:45.920974');
INSERT INTO "trials" VALUES(13,5,2,'PRUNED','2026-12-25 13:51:45.932035','2026-12-25 13:51:46.179560');
INSERT INTO "trials" VALUES(14,6,2,'RUNNING','2026-12-25 13:51:50.888911',NULL);
INSERT INTO "trials" VALUES(15,0,3,'COMPLETE','2026-12-25 13:51:57.088495','2026-12-25 13:51:57.833348');
INSERT INTO "trials" VALUES(16,1,3,'COMPLETE','2026-12-25 13:51:57.849085','2026-12-25 13:51:58.607530');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
CREATE INDEX ix_hpsearch_workers_study ON hpsearch_workers (study);
COMMIT;
