// The same job for tq and for BullMQ: collect each task, and print them all at the end.
// BullMQ's worker first runs the command for each task, if one is given.
// The roles that reply or call send each task back as its own result.
const { spawn } = require('child_process');
const fs = require('fs');

const [role, concurrency, total, program, ...programArguments] = process.argv.slice(2);
const connection = { host: '127.0.0.1', port: Number(process.env.PORT) };
const seen = [];
const report = () => fs.writeFileSync(1, seen.join('\n') + '\n');
const runCommand = () => new Promise((resolve, reject) => {
  spawn(program, programArguments, { stdio: 'ignore' }).on('error', reject)
    .on('exit', (status) => (status === 0 ? resolve() : reject(new Error(`exit ${status}`))));
});

if (role === 'tq') {
  let rest = '';
  process.stdin.setEncoding('utf8').on('end', report).on('data', (chunk) => {
    const tasks = (rest + chunk).split('\n');
    rest = tasks.pop();
    for (const task of tasks) {
      seen.push(task);
      fs.writeSync(3, 'ok\n');
    }
  });
} else if (role === 'bullmq') {
  const { Worker } = require('bullmq');
  const options = { connection, concurrency: Number(concurrency), removeOnComplete: { count: 0 } };
  const worker = new Worker('jobs', async (job) => {
    if (program) await runCommand();
    seen.push(job.data);
  }, options);
  worker.on('failed', (job, error) => {
    console.error(error.message);
    process.exit(1);
  });
  let completed = 0;
  worker.on('completed', () => {
    if (++completed < Number(total)) return;
    report();
    process.exit(0);
  });
} else if (role === 'tq-reply') {
  let rest = '';
  process.stdin.setEncoding('utf8').on('data', (chunk) => {
    const tasks = (rest + chunk).split('\n');
    rest = tasks.pop();
    for (const task of tasks) fs.writeSync(3, `ok ${task}\n`);
  });
} else if (role === 'bare-reply') {
  const redis = new (require('ioredis'))(connection);
  (async () => {
    for (;;) await redis.lpush('replies', (await redis.brpop('requests', 0))[1]);
  })();
} else if (role === 'bullmq-reply') {
  const { Worker } = require('bullmq');
  new Worker('jobs', async (job) => job.data, { connection, concurrency: Number(concurrency) });
} else if (role === 'bullmq-call') {
  const { Queue, QueueEvents } = require('bullmq');
  const queue = new Queue('jobs', { connection, streams: { events: { maxLen: 1000000 } } });
  const events = new QueueEvents('jobs', { connection });
  const jobs = fs.readFileSync(0, 'utf8').trim().split('\n').map((data) => ({ name: 'job', data }));
  for (const emitter of [queue, events]) emitter.setMaxListeners(0);
  (async () => {
    await events.waitUntilReady();
    // Waiting for more jobs at once is slower, because each adds a listener to one shared list.
    while (jobs.length > 0) {
      const added = await queue.addBulk(jobs.splice(0, 1000));
      seen.push(...await Promise.all(added.map((job) => job.waitUntilFinished(events))));
    }
    report();
    process.exit(0);
  })();
} else {
  const { Queue } = require('bullmq');
  const queue = new Queue('jobs', { connection });
  const jobs = fs.readFileSync(0, 'utf8').trim().split('\n').map((data) => ({ name: 'job', data }));
  (async () => {
    while (jobs.length > 0) await queue.addBulk(jobs.splice(0, 1000));
    await queue.close();
  })();
}
